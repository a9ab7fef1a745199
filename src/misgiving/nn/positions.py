"""The positions of a feature map: the windows of a convolution, and those that max pooling kept.

`at` is (batch, channels, *pooled) and holds flat positions in the unpooled map. None means every position.
"""

from collections.abc import Sequence

import torch
from torch import Tensor


def windows_of(
    maps: Tensor, first_axis: int, kernel: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> Tensor:
    """A view of what a convolution reads at each position of padded `maps`. The window's axes come last."""
    for axis, (size, hop, step) in enumerate(zip(kernel, stride, dilation, strict=True), first_axis):
        maps = maps.unfold(axis, (size - 1) * step + 1, hop)[..., ::step]
    return maps


def gather(maps: Tensor, at: Tensor | None) -> Tensor:
    """Read `maps` at the kept positions. A single channel stands for all."""
    if at is None:
        return maps
    batch, channels, *pooled = at.shape
    index = at.movedim(1, -1)
    if maps.shape[1] > 1:
        index = torch.arange(channels, device=at.device).add(index, alpha=channels)
    # One row a sample: a free view of channels-last maps, and the shape that torch gathers from fastest.
    return maps.movedim(1, -1).flatten(1).gather(1, index.flatten(1)).view(batch, *pooled, channels).movedim(-1, 1)


def scatter(directions: Tensor, at: Tensor | None, size: tuple[int, ...]) -> Tensor:
    """The adjoint of `gather` for directions (batch, count, channels, *pooled); `size` is the unpooled map's."""
    if at is None:
        return directions
    batch, channels = at.shape[:2]
    source = directions.flatten(3).expand(batch, -1, -1, -1)
    index = at.flatten(2).unsqueeze(1).expand_as(source)
    target = source.new_zeros(batch, source.shape[1], channels, *size).flatten(3)
    return target.scatter_add_(3, index, source).unflatten(3, size)
