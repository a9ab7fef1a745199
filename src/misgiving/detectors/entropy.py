"""Predictive entropy."""

from torch import Tensor

from misgiving.detectors.base import Detector
from misgiving.features.outputs import Outputs


class Entropy(Detector):
    """−Σ p log p."""

    name = "entropy"

    def _score(self, outputs: Outputs) -> Tensor:
        log_p = outputs.logits.double().log_softmax(1)
        return -(log_p.exp() * log_p).sum(1)
