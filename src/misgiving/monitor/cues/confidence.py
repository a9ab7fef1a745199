"""Cues from the model's own class scores."""

from typing import Self

import torch.nn.functional as F
from torch import Tensor

from misgiving.features.outputs import Outputs
from misgiving.features.reference import Reference
from misgiving.monitor.cues.base import Cue

_WIDEST_GAP = 100  # between logits; a class that the model has masked lies far below


class Odds(Cue):
    """Minus the prediction's log odds."""

    name = "odds"
    wording = "low confidence"
    tail = None

    def risk_prior(self, reference: Reference) -> float:
        return 1.0

    def forward(self, outputs: Outputs) -> Tensor:
        return -outputs.log_odds


class TopLogit(Cue):
    """The mean logit less the largest. Unlike the largest alone, it is the same for log probabilities."""

    name = "top_logit"
    wording = "weak evidence for any class"
    in_risk = "never"

    def novelty_weight(self, reference: Reference) -> float:
        return 0.75 + 0.5 * reference.collapse

    def forward(self, outputs: Outputs) -> Tensor:
        logits = outputs.logits.double()
        return (logits - logits.amax(1, keepdim=True)).clamp_min(-_WIDEST_GAP).mean(1)


class Energy(Cue):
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
    on_trial = True

    @classmethod
    def fit(cls, reference: Reference) -> list[Self]:
        return [] if reference.val.variance is None else [cls()]

    def forward(self, outputs: Outputs) -> Tensor:
        assert outputs.variance is not None
        odds = outputs.log_odds
        squared_slope = (2 * (F.logsigmoid(odds) + F.logsigmoid(-odds))).exp()
        return (outputs.variance / squared_slope.clamp_min(1e-300)).clamp(1e-12, 1e12).log()


class StandardMargin(Variance):
    """Minus the prediction's log odds, in standard deviations."""

    name = "standard_margin"
    wording = "a margin that is small beside its variance"
    heavy_tailed = True

    def forward(self, outputs: Outputs) -> Tensor:
        return -outputs.standard_margin
