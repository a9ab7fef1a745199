"""Sums of squares in one pass each way. Autograd's own take three passes back, which adds up over a network."""

from functools import reduce
from typing import Any

import torch
from torch import Tensor


class _SumOfSquares(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, dim: int | None) -> Tensor:
        ctx.save_for_backward(x)
        return _sum_of_squares(x, dim)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.saved_tensors[0] * (grad + grad), None


def _sum_of_squares(x: Tensor, dim: int | None) -> Tensor:
    if dim is not None and x.shape[dim] <= 4:  # reducing over an image's few colours is not vectorised
        first, *others = x.split(1, dim)
        return reduce(lambda total, part: total.addcmul_(part, part), others, first * first)
    if dim is not None and x.stride(dim) == 1:
        return torch.linalg.vector_norm(x, dim=dim, keepdim=True).square_()
    return (x * x).sum(dim, keepdim=dim is not None)


def sum_of_squares(x: Tensor, dim: int | None = None) -> Tensor:
    """Over everything, or over `dim`, which is kept."""
    return _SumOfSquares.apply(x, dim) if x.requires_grad else _sum_of_squares(x, dim)
