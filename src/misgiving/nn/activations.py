"""Elementwise functions with their slopes. ReLU and ELU know theirs from the output alone, which is faster."""

import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from misgiving.nn.covariance import Scaled
from misgiving.nn.moments import Moments
from misgiving.nn.positions import gather

_LOG2_E = math.log2(math.e)


class Rectifier(nn.Module):
    """An activation whose slope is a function of its output y."""

    def overwrite(self, x: Tensor) -> Tensor:
        """The activation without autograd; only ReLU reuses the memory of `x`."""
        raise NotImplementedError

    def slope(self, y: Tensor) -> Tensor:
        raise NotImplementedError

    def times_slope(self, factor: Tensor, y: Tensor) -> Tensor:
        """factor · slope in one pass, for hand-written backward steps."""
        raise NotImplementedError

    def times_squared_slope(self, variance: Tensor, y: Tensor) -> Tensor:
        raise NotImplementedError


class ReLU(Rectifier):
    def forward(self, x: Tensor) -> Tensor:
        return x.relu()

    def overwrite(self, x: Tensor) -> Tensor:
        return x.relu_()

    def slope(self, y: Tensor) -> Tensor:
        return y.detach().sign()

    def times_slope(self, factor: Tensor, y: Tensor) -> Tensor:
        return torch.ops.aten.threshold_backward.default(factor, y, 0)

    def times_squared_slope(self, variance: Tensor, y: Tensor) -> Tensor:
        return self.times_slope(variance, y.detach())


class ELU(Rectifier):
    """ELU with α = 1. torch's own goes through expm1, which on a CPU takes longer than the convolution before it."""

    def forward(self, x: Tensor) -> Tensor:
        return _ELUFunction.apply(x, self) if x.requires_grad else self.overwrite(x)

    def overwrite(self, x: Tensor) -> Tensor:
        if not x.is_cpu:
            return F.elu(x)
        ceiling = (x * _LOG2_E).exp2_().sub_(1)  # eˣ − 1 is never below x, so ELU is min(max(x, 0), eˣ − 1)
        return torch.clamp(x, x.new_zeros(()), ceiling, out=ceiling)

    def slope(self, y: Tensor) -> Tensor:
        return F.hardtanh(y, -1.0, 0.0).add_(1)

    def times_slope(self, factor: Tensor, y: Tensor) -> Tensor:
        return torch.ops.aten.elu_backward.default(factor, 1, 1, 1, True, y)

    def times_squared_slope(self, variance: Tensor, y: Tensor) -> Tensor:
        if variance.requires_grad or y.requires_grad:
            return _ELUVariance.apply(variance, y, self)
        return self.times_slope(self.times_slope(variance, y), y)


class _ELUFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, elu: ELU) -> Tensor:
        y = elu.overwrite(x)
        ctx.elu = elu
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.elu.times_slope(grad, *ctx.saved_tensors), None


class _ELUVariance(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, variance: Tensor, y: Tensor, elu: ELU) -> Tensor:
        once = elu.times_slope(variance, y)
        ctx.elu = elu
        ctx.save_for_backward(once, y)
        return elu.times_slope(once, y)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        once, y = ctx.saved_tensors
        below_zero = torch.ops.aten.hardtanh_backward.default(grad * once, y, -2, 0)
        return ctx.elu.times_slope(ctx.elu.times_slope(grad, y), y), below_zero.mul_(2), None


@dataclass(eq=False)
class _Rectified(Scaled):
    """`Scaled` by a rectifier's slope, which the marginal variances get without forming it."""

    function: Rectifier
    y: Tensor

    def marginal(self, at: Tensor | None = None) -> Tensor:
        return self.function.times_squared_slope(self.inner.marginal(at), gather(self.y, at))


def linearised(function: nn.Module, x: Moments) -> Moments:
    """ψ(μ), and the covariance scaled by ψ′(μ) on both sides."""
    y = function(x.mean)
    if isinstance(function, Rectifier):
        return Moments(y, _Rectified(x.covariance, lambda at: function.slope(gather(y, at)), function, y))
    training = torch.is_grad_enabled() and x.mean.requires_grad
    with torch.inference_mode(False), torch.enable_grad():
        leaf = x.mean if training else x.mean.detach().clone().requires_grad_()
        (slope,) = torch.autograd.grad((y if training else function(leaf)).sum(), leaf, create_graph=training)
    return Moments(y, Scaled(x.covariance, lambda at: gather(slope, at)))
