"""Bayes by Backprop, with one draw of the weights for each step."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from misgiving.models.base import Method, Objective
from misgiving.nn import BayesByBackprop
from misgiving.nn.losses import gaussian_kl

_WIDE_SHARE, _WIDE_LOG_DEVIATION, _NARROW_LOG_DEVIATION = 0.25, -1.0, -7.0


def scale_mixture_kl(weights: Tensor, log_deviation: Tensor) -> Tensor:
    """A one-draw estimate of KL(q ‖ the paper's mixture of two Gaussians), summed; q's entropy is exact."""
    wide_precision, narrow_precision = math.exp(-2 * _WIDE_LOG_DEVIATION), math.exp(-2 * _NARROW_LOG_DEVIATION)
    wide_peak = math.log(_WIDE_SHARE) - _WIDE_LOG_DEVIATION
    narrow_peak = math.log(1 - _WIDE_SHARE) - _NARROW_LOG_DEVIATION
    squares = weights * weights
    # Below e⁻⁴⁰ the narrow part adds nothing, and exp is slow where it underflows.
    narrow_over_wide = F.threshold(
        squares * ((wide_precision - narrow_precision) / 2) + (narrow_peak - wide_peak), -40, -40
    )
    log_prior = (narrow_over_wide.exp() + 1).log().sum() - squares.sum() * (wide_precision / 2)
    return -log_deviation.sum() - log_prior - weights.numel() * (wide_peak + 0.5)


class BBB(Method):
    method = "bbb"
    classifier: BayesByBackprop

    def objective(self, x: Tensor, y: Tensor) -> Objective:
        layers, weights = self.classifier.layers, self.classifier.draw()
        if self.recipe.loss == "paper":
            log_deviations = [layer.log_deviation for layer in layers]
            kl = torch.stack(list(map(scale_mixture_kl, weights, log_deviations, strict=True))).sum()
        else:
            kl = gaussian_kl([layer.layer.weight for layer in layers], [layer.deviation.square() for layer in layers])
        return Objective(F.cross_entropy(self.classifier.run(x, weights), y), self.per_sample(kl))
