"""Harder versions of images and signals, so that `risk` has enough errors to learn from.

The four changes need nothing but the data itself, and are none of the corruptions that results are measured on.
"""

import torch
from torch import Generator, Tensor

_LARGEST_BOX = 0.35  # as a share of the area
_STRONGEST_BLEND = 0.5
_PATCHES_A_SIDE = 14
_FARTHEST_MOVE = 0.8  # a deviation, in patches


def stressed_versions(original: Tensor, generator: Generator) -> list[Tensor]:
    """The batch four times: partly erased, pasted over, blended with other inputs, and with its patches shuffled."""
    x = original.float()
    other = x[torch.randperm(len(x), generator=generator)]
    low, high = x.aminmax()
    fill = low + (high - low) * _uniform(x, generator, channels=x.shape[1])
    versions = [
        torch.where(_box(x, generator), fill, x),
        torch.where(_box(x, generator), other, x),
        torch.lerp(x, other, _STRONGEST_BLEND * _uniform(x, generator)),
        _with_shuffled_patches(x, generator),
    ]
    return [version.to(original.dtype) for version in versions]


def _uniform(x: Tensor, generator: Generator, channels: int = 1) -> Tensor:
    return torch.rand(len(x), channels, *[1] * (x.dim() - 2), generator=generator)


def _box(x: Tensor, generator: Generator) -> Tensor:
    side = (_LARGEST_BOX * _uniform(x, generator)) ** (1 / (x.dim() - 2))
    inside = torch.ones((), dtype=torch.bool)
    for place in torch.meshgrid(*(torch.linspace(0, 1, size) for size in x.shape[2:]), indexing="ij"):
        start = _uniform(x, generator) * (1 - side)
        inside = inside & (place >= start) & (place < start + side)
    return inside


def _with_shuffled_patches(x: Tensor, generator: Generator) -> Tensor:
    """Along one axis after the other, small patches change places with their neighbours."""
    reach = _FARTHEST_MOVE * _uniform(x, generator)
    patches = [torch.arange(size) // max(1, size // _PATCHES_A_SIDE) for size in x.shape[2:]]
    for axis, grid in enumerate(torch.meshgrid(*patches, indexing="ij"), start=2):
        jitter = torch.randn(len(x), 1, *(int(owners[-1]) + 1 for owners in patches), generator=generator)
        for along, owners in enumerate(patches, start=2):
            jitter = jitter.index_select(along, owners)
        order = (grid + reach * jitter).argsort(dim=axis, stable=True)
        x = x.gather(axis, order.expand_as(x))
    return x
