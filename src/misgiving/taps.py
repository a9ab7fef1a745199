"""Summaries of a network's early convolutions, which see what the last layer has discarded."""

import torch
import torch.nn.functional as F
from torch import Tensor

TEXTURE, LAYOUT = "/texture", "/layout"
_TAPS = 3
_LAYOUT_VALUES, _LAYOUT_POSITIONS = 1024, 256


def spread_out(convolutions: list[str]) -> list[str]:
    """The first, and those a third and two thirds of the way through."""
    return (
        list(dict.fromkeys(convolutions[len(convolutions) * k // _TAPS] for k in range(_TAPS))) if convolutions else []
    )


def texture(maps: Tensor) -> Tensor:
    """Each channel's mean over its positions, in units of the maps' usual deviation; then its log deviation."""
    maps, axes = maps.float(), tuple(range(2, maps.dim()))
    mean = maps.mean(axes, keepdim=True)
    variance, mean = (maps - mean).square_().mean(axes), mean.flatten(1)
    floor = 1e-4 * (variance + mean * mean).mean(1, keepdim=True) + 1e-12
    log_deviation = (variance + floor).log() / 2
    return torch.cat([(mean / log_deviation.mean(1, keepdim=True).exp()).asinh(), log_deviation], 1)


def flatness(textures: Tensor) -> Tensor:
    """Minus the mean log deviation."""
    return -textures[:, textures.shape[1] // 2 :].double().mean(1)


def layout(maps: Tensor) -> Tensor:
    """Where things are: the maps on a coarse grid, without each channel's mean."""
    axes = maps.dim() - 2
    side = max(2, int(min(_LAYOUT_POSITIONS, _LAYOUT_VALUES / maps.shape[1]) ** (1 / axes)))
    coarse = F.interpolate(maps.float(), (side,) * axes, mode="area").flatten(2)
    # Relative to one position first, so that a flat map gives exact zeros and not rounding noise.
    coarse = coarse - coarse[..., :1]
    return (coarse - coarse.mean(2, keepdim=True)).flatten(1)
