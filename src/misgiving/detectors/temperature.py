"""Temperature scaling (Guo et al., 2017)."""

from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.errors import NotApplicableError
from misgiving.features.outputs import Outputs
from misgiving.features.temperature import fit_temperature
from misgiving.nn import log_odds


class Temperature(Detector):
    """1 − max softmax(logits / T), for the T in [0.05, 20] with the least cross-entropy on validation data."""

    name = "temperature"
    temperature: float

    def _fit(self, reference: Reference) -> None:
        if reference.val_labels is None:
            raise NotApplicableError("it needs labels for the validation data")
        self.temperature = fit_temperature(reference.val.logits, reference.val_labels, limit=20)

    def _score(self, outputs: Outputs) -> Tensor:
        return (-log_odds(outputs.logits.double() / self.temperature, outputs.prediction)).sigmoid()
