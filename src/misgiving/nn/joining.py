"""Layers that join or rearrange activations."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from misgiving.errors import ConversionError
from misgiving.nn.covariance import Reshaped, Scaled
from misgiving.nn.moments import Moments, mean_of, variance_of
from misgiving.nn.positions import gather


class Add(nn.Module):
    """A residual sum. The two branches, and the positions within each, are taken as independent."""

    def forward(self, left: Moments | Tensor, right: Moments | Tensor) -> Moments:
        return Moments.independent(mean_of(left) + mean_of(right), variance_of(left) + variance_of(right))


class Concatenate(nn.Module):
    """Concatenation, which passes on marginal variances."""

    def forward(self, tensors: Sequence[Moments | Tensor], dim: int = 0) -> Moments:
        means, variances = [mean_of(x) for x in tensors], [variance_of(x) for x in tensors]
        return Moments.independent(torch.cat(means, dim), torch.cat(variances, dim))


class Affine(nn.Module):
    """Arithmetic with a constant: `operation(x, constant)` or `operation(constant, x)`, linear in x."""

    def __init__(self, operation: Callable[..., Tensor]) -> None:
        super().__init__()
        self.operation = operation

    def forward(self, *operands: Any) -> Moments:
        x = next(operand for operand in operands if isinstance(operand, Moments))

        def at_value(value: Tensor) -> Tensor:
            return self.operation(*(value if operand is x else operand for operand in operands))

        mean = at_value(x.mean)
        gain = (at_value(x.mean.new_ones(())) - at_value(x.mean.new_zeros(()))).expand_as(mean)
        return Moments(mean, Scaled(x.covariance, lambda at: gather(gain, at)))


class Reshape(nn.Module):
    """Any operation that keeps the entries and their order: flatten, view, squeeze."""

    def __init__(self, operation: Callable[..., Tensor]) -> None:
        super().__init__()
        self.operation = operation

    def forward(self, x: Moments, *args: Any, **kwargs: Any) -> Moments:
        mean = self.operation(x.mean, *args, **kwargs)
        if mean.shape == x.mean.shape:
            return x
        if mean.shape[0] != x.mean.shape[0]:
            raise ConversionError(f"Reshaping {tuple(x.mean.shape)} to {tuple(mean.shape)} loses the batch dimension.")
        return Moments(mean, Reshaped(x.covariance, x.mean.shape[1:], mean.shape[1:]))
