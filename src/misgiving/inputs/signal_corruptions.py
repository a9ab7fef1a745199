"""Six corruptions of N×C×T signals, each with five strengths. All are relative to the signal's own scale and rate."""

from collections.abc import Callable

import torch
from torch import Tensor


def _deviation(x: Tensor) -> Tensor:
    return x.std(2, keepdim=True)


def _range(x: Tensor) -> Tensor:
    return x.amax((1, 2), True) - x.amin((1, 2), True)


def _hum(x: Tensor, strength: float) -> Tensor:
    cycles_a_sample = 0.02 + 0.18 * torch.rand(len(x), 1, 1)
    return x + strength * _deviation(x) * torch.sin(2 * torch.pi * cycles_a_sample * torch.arange(x.shape[2]))


def _clicks(x: Tensor, share: float) -> Tensor:
    return x + (torch.rand(x.shape) < share) * torch.randn(x.shape).sign() * _range(x) / 2


def _clipping(x: Tensor, deviations: float) -> Tensor:
    centre, limit = x.mean(2, keepdim=True), deviations * _deviation(x)
    return x.clamp(centre - limit, centre + limit)


def _quantising(x: Tensor, levels: float) -> Tensor:
    step = (_range(x) / levels) + torch.finfo(x.dtype).tiny
    return (x / step).round() * step


def _echo(x: Tensor, strength: float) -> Tensor:
    centred, delay = x - x.mean(2, keepdim=True), max(1, x.shape[2] // 14)
    return x + sum(strength**repeat * centred.roll(repeat * delay, 2) for repeat in range(1, 5))


CORRUPTIONS: dict[str, tuple[Callable[[Tensor, float], Tensor], tuple[float, ...]]] = {
    "gaussian_noise": (lambda x, share: x + share * _deviation(x) * torch.randn(x.shape), (0.1, 0.25, 0.5, 1, 2)),
    "hum": (_hum, (0.25, 0.5, 1, 2, 4)),
    "clicks": (_clicks, (0.001, 0.003, 0.01, 0.03, 0.1)),
    "clipping": (_clipping, (2, 1, 0.5, 0.25, 0.1)),
    "quantising": (_quantising, (32, 16, 8, 5, 3)),
    "echo": (_echo, (0.2, 0.4, 0.6, 0.8, 0.95)),
}
