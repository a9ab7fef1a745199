"""Elementwise functions with their slopes. ReLU and ELU know theirs from the output alone, which is faster."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from misgiving.nn.positions import gather

_LOG2_E = math.log2(math.e)


class Rectifier(nn.Module):
    """An activation whose slope is a function of its output y."""

    def overwrite(self, x: Tensor) -> Tensor:
        """The activation without autograd; may reuse the memory of `x`."""
        raise NotImplementedError

    def slope(self, y: Tensor) -> Tensor:
        raise NotImplementedError

    def times_slope(self, factor: Tensor, y: Tensor) -> Tensor:
        """factor · slope in one pass, for hand-written backward steps."""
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


class ELU(Rectifier):
    """ELU with α = 1. torch's own goes through expm1, which on a CPU takes longer than the convolution before it."""

    def forward(self, x: Tensor) -> Tensor:
        return _ELUFunction.apply(x, self)

    def overwrite(self, x: Tensor) -> Tensor:
        if not x.is_cpu:
            return F.elu(x)
        below_zero = (x * _LOG2_E).clamp_max_(0).exp2_().sub_(1)
        return torch.maximum(x, below_zero, out=below_zero)

    def slope(self, y: Tensor) -> Tensor:
        return F.hardtanh(y, -1.0, 0.0).add_(1)

    def times_slope(self, factor: Tensor, y: Tensor) -> Tensor:
        return torch.ops.aten.elu_backward.default(factor, 1, 1, 1, True, y)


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


def value_and_slope(function: nn.Module, x: Tensor) -> tuple[Tensor, Callable[[Tensor | None], Tensor]]:
    """ψ(x), and a function that gives ψ′(x) at chosen positions."""
    y = function(x)
    if isinstance(function, Rectifier):
        return y, lambda at: function.slope(gather(y, at))
    training = torch.is_grad_enabled() and x.requires_grad
    with torch.inference_mode(False), torch.enable_grad():
        leaf = x if training else x.detach().clone().requires_grad_()
        (slope,) = torch.autograd.grad((y if training else function(leaf)).sum(), leaf, create_graph=training)
    return y, lambda at: gather(slope, at)
