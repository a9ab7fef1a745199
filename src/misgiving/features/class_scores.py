"""What the numbers that a classifier returns mean, and how they become logits."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from misgiving.nn import Moments
from misgiving.nn.precision import in_float64
from misgiving.nn.softmax import log_odds_gradient

_RULED_OUT = -1e4  # the logit of a class that the model has masked
_ROUNDING = 0.005  # of a probability that was stored with two decimals
_SLACK = 1e-3
_LEAST_PROBABILITY = 1e-30


@dataclass(frozen=True)
class ClassScores:
    """Log probabilities count as logits. `floor` stands in for a probability that was rounded to zero."""

    meaning: Literal["logits", "probabilities", "sigmoids", "log sigmoids"] = "logits"
    floor: float = 0.0

    @classmethod
    def of_all(cls, values: Tensor) -> ClassScores:
        """From the values of a whole data set, which would not all lie in [0, 1] by chance."""
        values = values[values.isfinite().all(1)]
        if not len(values) or values.min() < 0 or values.max() > 1:
            return cls()
        floor = float(values.where(values > 0, 1).min()) / 2 if values.min() == 0 else 0.0
        return cls("probabilities" if values.shape[1] == 1 or sum_to_one(values) else "sigmoids", min(floor, _ROUNDING))

    @classmethod
    def of_one_batch(cls, values: Tensor) -> ClassScores:
        """A guess, for use without a monitor."""
        are_probabilities = values.shape[1] > 1 and bool((values >= 0).all()) and sum_to_one(values)
        return cls("probabilities" if are_probabilities else "logits")

    def logits(self, values: Tensor) -> Tensor:
        """N × classes, from N × classes or from a binary classifier's single column. Impossible values become NaN."""
        lone = values.shape[1] == 1
        if self.meaning == "logits":
            return (F.pad(values, (1, 0)) if lone else values).clamp_min(_RULED_OUT)
        if self.meaning == "log sigmoids":
            odds = values - (-values.expm1()).clamp_min(torch.finfo(values.dtype).tiny).log()
            return ClassScores().logits(odds)
        least = max(self.floor, torch.finfo(values.dtype).tiny)
        p = values.where(values >= -_SLACK, math.nan)
        if self.meaning == "sigmoids":
            return p.clamp_min(least).log() - (1 - p).clamp_min(max(least, torch.finfo(p.dtype).eps / 4)).log()
        return (torch.cat([1 - p, p], 1) if lone else p).clamp_min(least).log()

    def log_odds_variance(self, values: Moments) -> Tensor:
        """Of the predicted class, to first order and in float64."""
        mean = in_float64(values.mean.reshape(values.mean.shape[0], -1))
        logits = self.logits(mean)
        if mean.shape[1] == 1:
            direction = torch.ones_like(mean)
        elif self.meaning == "sigmoids":
            direction = F.one_hot(logits.argmax(1), mean.shape[1])
        else:
            direction = log_odds_gradient(logits, logits.argmax(1))
        direction = (direction * self._slopes(mean)).to(values.mean.dtype).to(values.mean.device)
        return in_float64(values.variance_along(direction.view_as(values.mean)))

    def _slopes(self, values: Tensor) -> Tensor:
        """Of each logit by its own value."""
        if self.meaning == "logits":
            return torch.ones_like(values)
        if self.meaning == "log sigmoids":
            return (-values.expm1()).clamp_min(_LEAST_PROBABILITY).reciprocal()
        is_binary = self.meaning == "sigmoids" or values.shape[1] == 1
        return (values * (1 - values) if is_binary else values).clamp_min(_LEAST_PROBABILITY).reciprocal()


def sum_to_one(values: Tensor) -> bool:
    return bool(((values.float().sum(1) - 1).abs() <= _ROUNDING * values.shape[1] + _SLACK).all())
