"""Energy (Liu et al., 2020)."""

from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.errors import NotApplicableError
from misgiving.features.outputs import Outputs


class Energy(Detector):
    """−log Σ exp(logits)."""

    name = "energy"

    def _fit(self, reference: Reference) -> None:
        require_raw_logits(reference)

    def _score(self, outputs: Outputs) -> Tensor:
        return -outputs.logits.double().logsumexp(1)


def require_raw_logits(reference: Reference) -> None:
    if reference.train.logits.logsumexp(1).abs().max() < 1e-3:
        raise NotApplicableError("the model gives probabilities, whose energy is constant")
