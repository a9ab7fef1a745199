"""Operations that ONNX Runtime lacks, or lacks in float64, written with those that it has."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_FRACTION_TERMS, _TAIL_FROM = 30, 2.0


def _softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    if x.dtype != torch.float64:
        return NotImplemented
    small = (-(beta * x).abs()).exp()
    return x.clamp_min(0) + torch.where(small < 1e-8, small, (1 + small).log()) / beta


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    if x.dtype != torch.float64:
        return NotImplemented
    return scale * torch.where(x > 0, x, alpha * ((input_scale * x).clamp_max(0).exp() - 1))


def _asinh(x: Tensor) -> Tensor:
    return x.sign() * (x.abs() + (x * x + 1).sqrt()).log() if x.dtype == torch.float64 else NotImplemented


def _logaddexp(first: Tensor, second: Tensor) -> Tensor:
    return torch.maximum(first, second) + (1 + (-(first - second).abs()).exp()).log()


def _sigmoid(x: Tensor) -> Tensor:
    """The runtime's own is only exact to about 1e-7, and risk lies far below that."""
    return 1 / (1 + (-x).exp()) if x.dtype == torch.float64 else NotImplemented


def _log_sigmoid(x: Tensor) -> Tensor:
    return -_softplus(-x) if x.dtype == torch.float64 else NotImplemented


def _log_ndtr(x: Tensor) -> Tensor:
    """In the lower tail by Laplace's continued fraction for Mills's ratio."""
    depth = fraction = (-x).clamp_min(_TAIL_FROM)
    for term in range(_FRACTION_TERMS, 0, -1):
        fraction = depth + term / fraction
    tail = -depth * depth / 2 - math.log(2 * math.pi) / 2 - fraction.log()
    return torch.where(x < -_TAIL_FROM, tail, ((1 + (x.float() / 2**0.5).erf().to(x.dtype)) / 2).log())


def table() -> dict[Any, Callable[..., Tensor]]:
    aten = torch.ops.aten
    return {
        aten.softplus.default: _softplus,
        aten.elu.default: _elu,
        aten.asinh.default: _asinh,
        aten.logaddexp.default: _logaddexp,
        aten.sigmoid.default: _sigmoid,
        aten.log_sigmoid.default: _log_sigmoid,
        aten.special_log_ndtr.default: _log_ndtr,
    }
