"""Maximum softmax probability (Hendrycks and Gimpel, 2017)."""

from torch import Tensor

from misgiving.detectors.base import Detector
from misgiving.features.outputs import Outputs


class MSP(Detector):
    """1 − max p, from the log odds, so that confident samples do not tie."""

    name = "msp"

    def _score(self, outputs: Outputs) -> Tensor:
        return (-outputs.log_odds).sigmoid()
