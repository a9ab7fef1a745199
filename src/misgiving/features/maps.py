"""Summaries of the feature maps of a network's early convolutions, which see what the last layer has discarded."""

import math
from functools import lru_cache

import torch
from torch import Tensor

_CONVOLUTIONS = 3
_FEW_CHANNELS = 4
_LAYOUT_VALUES, _LAYOUT_POSITIONS = 1024, 256


def spread_over(depths: dict[str, int]) -> list[str]:
    """The first convolution, and those a third and two thirds of the way through. Parallel ones count by depth."""
    names = sorted(depths, key=depths.__getitem__)
    places = sorted({len(names) * k // _CONVOLUTIONS for k in range(_CONVOLUTIONS)})
    return [names[place] for place in places if names]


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
    channels, *sides = maps.shape[1:]
    cells = max(2, int(min(_LAYOUT_POSITIONS, _LAYOUT_VALUES / channels) ** (1 / len(sides))))
    # Relative to one position first, so that a flat map gives exact zeros and not rounding noise.
    x = maps.float() - (maps[..., :1, :1] if len(sides) == 2 else maps[..., :1]).float()
    together = channels if channels > _FEW_CHANNELS else 1  # a product over a few channels is not vectorised
    x = x.movedim(1, -1) if together > 1 else x
    for done, side in enumerate(sides, start=1):
        averaging = (_averaging if torch.compiler.is_exporting() else _kept_averaging)(cells, side, x.device)
        after = math.prod(sides[done:]) * together
        x = averaging @ x.reshape(-1, side, after) if after > 1 else x.reshape(-1, side) @ averaging.T
    coarse = x.view(-1, cells ** len(sides), together).transpose(1, 2).reshape(maps.shape[0], channels, -1)
    return (coarse - coarse.mean(2, keepdim=True)).flatten(1)


def _averaging(cells: int, side: int, device: torch.device) -> Tensor:
    """Adaptive average pooling as a matrix. Apple's MPS and ONNX have it only for sizes that divide."""
    cell = torch.arange(0, cells * side, side, device=device).unsqueeze(1)
    position = torch.arange(0, side * cells, cells, device=device)
    overlaps = ((position > cell - cells) & (position < cell + side)).float()
    return overlaps / overlaps.sum(1, keepdim=True)


_kept_averaging = lru_cache(maxsize=256)(_averaging)
