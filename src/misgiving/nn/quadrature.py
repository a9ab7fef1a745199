"""Moments of ψ(μ + σz) over a few fixed points z: the one kernel behind unVDP and enVDP.

With a_k = ψ(μ + σz_k) − ψ(μ) and each point weighted w, the mean is ψ(μ) + u for u = w Σ a_k, and the variance is
w Σ a_k² − u². What the weights leave of 1 lies on μ itself.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from misgiving.nn.activations import Rectifier
from misgiving.nn.moments import Moments

_VALUES_AT_ONCE = 1 << 18  # on a CPU, the passes over a piece of this size stay in the cache


def quadrature(
    function: nn.Module, x: Moments, points: Sequence[float], weight: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the variance and u."""
    mean, deviation = x.mean, x.covariance.deviation()
    if not isinstance(function, Rectifier):
        centre = function(mean)
        steps = [function(mean.add(deviation, alpha=z)) - centre for z in points]
        u = weight * sum(steps[1:], steps[0])
        return centre + u, (weight * sum(step * step for step in steps) - u * u).relu(), u
    if mean.requires_grad or deviation.requires_grad:
        return _RectifierQuadrature.apply(mean, deviation, function, points, weight)
    return _rectified(mean, deviation, function, points, weight)


def _pieces(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    count = (
        round(tensors[0].numel() / _VALUES_AT_ONCE) if tensors[0].is_cpu and not torch.compiler.is_exporting() else 1
    )
    return zip(*(tensor.chunk(count) for tensor in tensors), strict=True) if count > 1 else iter([tensors])


def _rectified(
    mean: Tensor,
    deviation: Tensor,
    function: Rectifier,
    points: Sequence[float],
    weight: float,
    kept: list | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The same sums in place. `kept` receives ψ(μ) and the steps of each piece."""
    dtype = torch.promote_types(mean.dtype, deviation.dtype)
    results = (
        # Without a backward step the deviation is spent by then, and its memory is still in the cache.
        deviation.to(dtype) if kept is None else torch.empty_like(mean, dtype=dtype),
        torch.empty_like(mean, dtype=dtype),
        torch.empty_like(mean, dtype=dtype),
    )
    for mu, sigma, out_mean, second, u in _pieces(mean.to(dtype), deviation, *results):
        centre, steps = function(mu), []
        for index, z in enumerate(points):
            step = function.overwrite(mu.add(sigma, alpha=z)).sub_(centre)
            if index:
                u.add_(step, alpha=weight)
                second.addcmul_(step, step, value=weight)
            else:
                torch.mul(step, weight, out=u)
                torch.mul(step, u, out=second)
            if kept is not None:
                steps.append(step)
        torch.add(centre, u, out=out_mean)
        second.addcmul_(u, u, value=-1)
        if weight * len(points) > 0.5:  # else u² is at most half of what it is taken from
            second.relu_()
        if kept is not None:
            kept += [centre, *steps]
    return results


class _RectifierQuadrature(torch.autograd.Function):
    """A backward step of five passes a point."""

    @staticmethod
    def forward(ctx: Any, mean: Tensor, deviation: Tensor, *rule: Any) -> tuple[Tensor, Tensor, Tensor]:
        function, points, weight = ctx.rule = rule
        kept: list[Tensor] = []
        results = _rectified(mean.detach(), deviation, function, points, weight, kept)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(results[2], *kept)
        return results

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Any, ...]:
        function, points, weight = ctx.rule
        all_u, *kept = ctx.saved_tensors
        given = [torch.zeros_like(all_u) if gradient is None else gradient for gradient in gradients[:2]]
        given += [gradient for gradient in gradients[2:] if gradient is not None]
        results, saved = (torch.empty_like(all_u), torch.empty_like(all_u)), iter(kept)
        for u, d_input, d_deviation, d_mean, d_variance, *d_u in _pieces(all_u, *results, *given):
            centre, shared = next(saved), torch.addcmul(d_mean, u, d_variance, value=-2)
            through_u = shared + d_u[0] if d_u else shared
            d_centre = function.times_slope(shared.sub(through_u, alpha=weight * len(points)), centre)
            for index, z in enumerate(points):
                step = next(saved)
                d_point = function.times_slope(torch.addcmul(through_u, step, d_variance, value=2), step + centre)
                if index:
                    d_input.add_(d_point, alpha=weight)
                    d_deviation.add_(d_point, alpha=weight * z)
                else:
                    torch.add(d_centre, d_point, alpha=weight, out=d_input)
                    torch.mul(d_point, weight * z, out=d_deviation)
        return *results, None, None, None
