"""Cues from the model's own class scores."""

from typing import Self

import torch.nn.functional as F
from torch import Tensor

from misgiving.features.outputs import Outputs
from misgiving.features.reference import Reference
from misgiving.monitor.cues.base import Cue, Tail


class _OfLogits(Cue):
    @classmethod
    def tail_for(cls, reference: Reference) -> Tail:
        """Without textures, only the features can see a confident novel input, and the logits would drown them."""
        return "upper" if reference.train.textures else None


class Odds(_OfLogits):
    """Minus the prediction's log odds."""

    name = "odds"
    wording = "low confidence"

    def forward(self, outputs: Outputs) -> Tensor:
        return -outputs.log_odds


class Energy(_OfLogits):
    """−log Σ exp(logits)."""

    name = "energy"
    wording = "weak evidence for any class"

    def forward(self, outputs: Outputs) -> Tensor:
        return -outputs.logits.double().logsumexp(1)


class Variance(Cue):
    """The log variance of the log odds: what a Bayesian model knows beyond the odds themselves."""

    name = "variance"
    wording = "high variance"
    tail = None

    @classmethod
    def fit(cls, reference: Reference) -> list[Self]:
        return [] if reference.val.variance is None else [cls()]

    def forward(self, outputs: Outputs) -> Tensor:
        assert outputs.variance is not None
        odds = outputs.log_odds
        squared_slope = (2 * (F.logsigmoid(odds) + F.logsigmoid(-odds))).exp()
        return (outputs.variance / squared_slope.clamp_min(1e-300)).clamp(1e-12, 1e12).log()
