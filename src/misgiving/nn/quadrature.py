"""Moments of ψ(μ + σz) over a few fixed points z: the one kernel behind unVDP and enVDP.

With a_k = ψ(μ + σz_k) − ψ(μ) and each point weighted w, the mean is ψ(μ) + u for u = w Σ a_k, and the variance is
w Σ a_k² − u². What the weights leave of 1 lies on μ itself.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from misgiving.nn.activations import Rectifier

# The root's gradient is infinite at zero, and a black patch has exactly zero variance.
_VARIANCE_FLOOR = 1e-20


def quadrature(
    function: nn.Module, mean: Tensor, variance: Tensor, points: Sequence[float], weight: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the variance and u."""
    if isinstance(function, Rectifier):
        keep_steps = torch.is_grad_enabled() and (mean.requires_grad or variance.requires_grad)
        return _RectifierQuadrature.apply(mean, variance, function, points, weight, keep_steps)
    centre, deviation = function(mean), _root(variance)
    return _sum_up(lambda z: function(mean.add(deviation, alpha=z)) - centre, centre, points, weight)


def _root(variance: Tensor) -> Tensor:
    return variance.clamp_min(_VARIANCE_FLOOR).sqrt_()


def _sum_up(
    step_to: Callable[[float], Tensor], centre: Tensor, points: Sequence[float], weight: float
) -> tuple[Tensor, Tensor, Tensor]:
    step = step_to(points[0])
    u, second = step * weight, torch.addcmul(step.new_zeros(()), step, step, value=weight)
    for z in points[1:]:
        step = step_to(z)
        u.add_(step, alpha=weight)
        second.addcmul_(step, step, value=weight)
    return centre + u, second.addcmul_(u, u, value=-1).relu_(), u


class _RectifierQuadrature(torch.autograd.Function):
    """The same sums in place, with a backward step of five passes a point."""

    @staticmethod
    def forward(
        ctx: Any,
        mean: Tensor,
        variance: Tensor,
        function: Rectifier,
        points: Sequence[float],
        weight: float,
        keep_steps: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        centre, deviation, steps = function(mean), _root(variance), []

        def step_to(z: float) -> Tensor:
            step = function.overwrite(mean.add(deviation, alpha=z)).sub_(centre)
            if keep_steps:
                steps.append(step)
            return step

        out_mean, out_variance, u = _sum_up(step_to, centre, points, weight)
        ctx.rule = function, points, weight
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(centre, deviation, u, *steps)
        return out_mean, out_variance, u

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_mean: Tensor | None, d_variance: Tensor | None, d_u: Tensor | None) -> tuple[Any, ...]:
        function, points, weight = ctx.rule
        centre, deviation, u, *steps = ctx.saved_tensors
        d_mean = torch.zeros_like(u) if d_mean is None else d_mean
        d_variance = torch.zeros_like(u) if d_variance is None else d_variance
        through_u = torch.addcmul(d_mean, u, d_variance, value=-2)
        if d_u is not None:
            through_u.add_(d_u)
        d_centre = torch.addcmul(d_mean, u, d_variance, value=-2).sub_(through_u, alpha=weight * len(points))
        d_input, d_deviation = function.times_slope(d_centre, centre), d_centre.zero_()
        for z, step in zip(points, steps, strict=True):
            d_point = function.times_slope(torch.addcmul(through_u, step, d_variance, value=2), step + centre)
            d_input.add_(d_point, alpha=weight)
            d_deviation.add_(d_point, alpha=weight * z / 2)
        above_floor = torch.ops.aten.threshold_backward.default(d_deviation, deviation, 2 * _VARIANCE_FLOOR**0.5)
        return d_input, above_floor.div_(deviation), None, None, None, None
