"""A Bayesian model's variance before the softmax, whose slope would hide it."""

from torch import Tensor

from misgiving.detectors.variance import Variance
from misgiving.features.outputs import Outputs


class OddsVariance(Variance):
    """var(m), for the predicted class's log odds m."""

    name = "odds_variance"

    def _score(self, outputs: Outputs) -> Tensor:
        assert outputs.odds_variance is not None
        return outputs.odds_variance
