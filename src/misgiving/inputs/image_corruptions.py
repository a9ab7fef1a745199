"""Twelve corruptions of images, each with five strengths."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def _transforms() -> Any:
    from torchvision.transforms.v2 import functional  # slow to import, and scoring does not need it

    return functional


def _pixels(x: Tensor, at_32: float) -> float:
    """A length that is given for 32-pixel images, for these."""
    return at_32 * min(x.shape[2:]) / 32


def _impulse_noise(x: Tensor, share: float) -> Tensor:
    return torch.where(torch.rand(x.shape) < share, torch.randint(2, x.shape).to(x), x)


def _gaussian_blur(x: Tensor, sigma: float) -> Tensor:
    sigma = _pixels(x, sigma)
    return _transforms().gaussian_blur(x, [2 * int(3 * sigma + 0.5) + 1] * 2, [sigma])


def _motion_blur(x: Tensor, length: float) -> Tensor:
    length = max(2, round(_pixels(x, length)))
    return F.avg_pool2d(F.pad(x, (length // 2, (length - 1) // 2, 0, 0), "replicate"), (1, length), 1)


def _pixelate(x: Tensor, share: float) -> Tensor:
    coarse = F.interpolate(x, [max(1, round(side * share)) for side in x.shape[2:]], mode="area")
    return F.interpolate(coarse, x.shape[2:], mode="nearest-exact")


def _fog(x: Tensor, density: float) -> Tensor:
    clouds = F.interpolate(torch.rand(len(x), 1, 4, 4), x.shape[2:], mode="bicubic")
    return (x + density * clouds) / (1 + density)


def _affine(x: Tensor, angle: float = 0, scale: float = 1, shear: float = 0) -> Tensor:
    return _transforms().affine(x, angle, [0, 0], scale, [shear, 0], _transforms().InterpolationMode.BILINEAR)


CORRUPTIONS: dict[str, tuple[Callable[[Tensor, float], Tensor], tuple[float, ...]]] = {
    "gaussian_noise": (lambda x, sigma: _transforms().gaussian_noise(x, sigma=sigma), (0.04, 0.08, 0.14, 0.22, 0.32)),
    "shot_noise": (lambda x, photons: torch.poisson(x * photons) / photons, (100, 30, 10, 4, 1.5)),
    "impulse_noise": (_impulse_noise, (0.01, 0.03, 0.06, 0.12, 0.2)),
    "gaussian_blur": (_gaussian_blur, (0.5, 0.8, 1.2, 1.7, 2.4)),
    "motion_blur": (_motion_blur, (2, 3.5, 5.5, 8, 11)),
    "brightness": (lambda x, lift: x + lift, (0.1, 0.2, 0.3, 0.4, 0.5)),
    "contrast": (lambda x, factor: _transforms().adjust_contrast(x, factor), (0.7, 0.5, 0.35, 0.22, 0.12)),
    "fog": (_fog, (0.3, 0.6, 1.0, 1.6, 2.5)),
    "pixelate": (_pixelate, (0.75, 0.55, 0.42, 0.32, 0.24)),
    "rotate": (lambda x, angle: _affine(x, angle=angle), (8, -16, 24, -32, 42)),
    "shear": (lambda x, angle: _affine(x, shear=angle), (8, -16, 24, -32, 42)),
    "shrink": (lambda x, scale: _affine(x, scale=scale), (0.9, 0.8, 0.7, 0.6, 0.5)),
}
