"""How many standard deviations a Bayesian model's prediction lies from even odds."""

from torch import Tensor

from misgiving.detectors.variance import Variance
from misgiving.features.outputs import Outputs


class StandardMargin(Variance):
    """−m / √var(m), for the predicted class's log odds m."""

    name = "standard_margin"

    def _score(self, outputs: Outputs) -> Tensor:
        return -outputs.standard_margin
