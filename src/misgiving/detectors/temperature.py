"""Temperature scaling (Guo et al., 2017)."""

import math

import torch.nn.functional as F
from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.errors import NotApplicableError
from misgiving.nn import log_odds
from misgiving.outputs import Outputs


class Temperature(Detector):
    """1 − max softmax(logits / T), for the T in [0.05, 20] with the least cross-entropy on held-out data."""

    name = "temperature"
    temperature: float

    def _fit(self, reference: Reference) -> None:
        from scipy.optimize import minimize_scalar  # slow to import, and scoring does not need it

        logits, labels = reference.val.logits.double(), reference.val_labels
        if labels is None:
            raise NotApplicableError("it needs labels for the held-out data")
        bound = math.log(20)
        best = minimize_scalar(lambda t: float(F.cross_entropy(logits / math.exp(t), labels)), bounds=(-bound, bound))
        self.temperature = math.exp(best.x)

    def _score(self, outputs: Outputs) -> Tensor:
        return (-log_odds(outputs.logits.double() / self.temperature, outputs.prediction)).sigmoid()
