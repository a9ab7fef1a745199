"""A Bayesian model's own estimate."""

from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.errors import NotApplicableError
from misgiving.features.outputs import Outputs


class Variance(Detector):
    """The variance of the predicted class's probability."""

    name = "variance"

    def _fit(self, reference: Reference) -> None:
        if reference.val.variance is None:
            raise NotApplicableError("the model returns no variance")

    def _score(self, outputs: Outputs) -> Tensor:
        assert outputs.variance is not None
        return outputs.variance
