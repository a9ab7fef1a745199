"""Summaries of the feature maps of a network's early convolutions, which see what the last layer has discarded."""

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

_CONVOLUTIONS = 3
_FEW_CHANNELS = 4
_ROUNDING = 1e-5
_LAYOUT_VALUES, _LAYOUT_POSITIONS = 1024, 256


def spread_over(depths: dict[str, int]) -> list[str]:
    """The first convolution, and those a third and two thirds of the way through. Parallel ones count by depth."""
    names = sorted(depths, key=depths.__getitem__)
    places = sorted({len(names) * k // _CONVOLUTIONS for k in range(_CONVOLUTIONS)})
    return [names[place] for place in places if names]


def texture(maps: Tensor) -> Tensor:
    """Each channel's mean over its positions, in units of the maps' usual deviation; then its log deviation."""
    maps, axes = maps.float(), tuple(range(2, maps.dim()))
    mean = maps.mean(axes)
    if maps.stride(-1) == 1:  # only then is the norm fast
        squares = torch.linalg.vector_norm(maps, dim=axes).square() / maps.shape[2:].numel()
    else:
        squares = (maps * maps).mean(axes)
    # The floor lies far above what rounding leaves of this difference.
    variance, floor = torch.addcmul(squares, mean, mean, value=-1), 1e-4 * squares.mean(1, keepdim=True) + 1e-12
    log_deviation = (variance.clamp_min(0) + floor).log() / 2
    return torch.cat([(mean / log_deviation.mean(1, keepdim=True).exp()).asinh(), log_deviation], 1)


def flatness(textures: Tensor) -> Tensor:
    """Minus the mean log deviation."""
    return -textures[:, textures.shape[1] // 2 :].double().mean(1)


def layout(maps: Tensor) -> Tensor:
    """Where things are: the maps on a coarse grid, without each channel's mean."""
    channels, *sides = maps.shape[1:]
    cells = max(2, int(min(_LAYOUT_POSITIONS, _LAYOUT_VALUES / channels) ** (1 / len(sides))))
    coarse = _pooled(maps.float(), cells).flatten(2).contiguous()  # reducing a few channels that lie last is slow
    mean = coarse.mean(2, keepdim=True)
    centred = coarse - mean
    # A flat map must give exact zeros, and not rounding noise.
    return centred.mul_(centred.amax(2, keepdim=True) > _ROUNDING * mean.abs()).flatten(1)


def _pooled(maps: Tensor, cells: int) -> Tensor:
    """Adaptive average pooling. torch's own is fast only with many channels that lie last."""
    is_exporting = torch.compiler.is_exporting()
    if maps.dim() == 4 and maps.stride(1) == 1 and maps.shape[1] > _FEW_CHANNELS and maps.is_cpu and not is_exporting:
        return F.adaptive_avg_pool2d(maps, cells)
    averaging = _averaging if is_exporting else _kept_averaging
    maps = maps.contiguous() @ averaging(cells, maps.shape[-1], maps.device).T
    return maps if maps.dim() == 3 else averaging(cells, maps.shape[2], maps.device) @ maps


def _averaging(cells: int, side: int, device: torch.device) -> Tensor:
    """Adaptive average pooling as a matrix. Apple's MPS and ONNX have it only for sizes that divide."""
    cell = torch.arange(0, cells * side, side, device=device).unsqueeze(1)
    position = torch.arange(0, side * cells, cells, device=device)
    overlaps = ((position > cell - cells) & (position < cell + side)).float()
    return overlaps / overlaps.sum(1, keepdim=True)


_kept_averaging = lru_cache(maxsize=256)(_averaging)
