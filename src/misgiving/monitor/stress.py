"""Spoils held-out inputs, so that `risk` has enough errors to learn from.

The four kinds need nothing but the data itself, and are none of the corruptions that results are measured on.
"""

import torch
from torch import Tensor

_MOST_INPUTS, _MOST_VALUES = 1000, 1 << 25
_LARGEST_BOX, _STRONGEST_BLEND, _PATCHES_A_SIDE, _FARTHEST_MOVE = 0.35, 0.5, 14, 0.8


class StressSample:
    """A random sample of the labelled images or signals that go by, in bounded memory."""

    def __init__(self) -> None:
        self.generator = torch.Generator().manual_seed(0)
        self.kept: list[tuple[Tensor, Tensor]] = []
        self.seen = 0

    def add(self, inputs: Tensor, labels: Tensor) -> None:
        if inputs.dim() not in (3, 4) or (self.kept and inputs.shape[1:] != self.kept[0][0].shape):
            return
        capacity = max(2, min(_MOST_INPUTS, _MOST_VALUES // inputs.shape[1:].numel()))
        for x, label in zip(inputs, labels, strict=True):
            self.seen += 1
            if len(self.kept) < capacity:
                self.kept.append((x.cpu().clone(), label))
            elif (place := int(torch.randint(self.seen, (), generator=self.generator))) < capacity:
                self.kept[place] = x.cpu().clone(), label

    def spoilt(self) -> list[tuple[Tensor, Tensor]]:
        """The sample with its labels, four times: erased, pasted over, blended, and with its patches stirred."""
        if not self.kept:
            return []
        original, labels = map(torch.stack, zip(*self.kept, strict=True))
        x = original.float()
        other, (low, high) = x[torch.randperm(len(x), generator=self.generator)], x.aminmax()
        fill = low + (high - low) * self._uniform(x, channels=x.shape[1])
        versions = [torch.where(self._box(x), fill, x), torch.where(self._box(x), other, x)]
        versions += [torch.lerp(x, other, _STRONGEST_BLEND * self._uniform(x)), self._stirred(x)]
        return [(version.to(original.dtype), labels) for version in versions]

    def _uniform(self, x: Tensor, channels: int = 1) -> Tensor:
        return torch.rand(len(x), channels, *[1] * (x.dim() - 2), generator=self.generator)

    def _box(self, x: Tensor) -> Tensor:
        side, inside = (_LARGEST_BOX * self._uniform(x)) ** (1 / (x.dim() - 2)), torch.ones((), dtype=torch.bool)
        for place in torch.meshgrid(*(torch.linspace(0, 1, size) for size in x.shape[2:]), indexing="ij"):
            start = self._uniform(x) * (1 - side)
            inside = inside & (place >= start) & (place < start + side)
        return inside

    def _stirred(self, x: Tensor) -> Tensor:
        """Along one axis after the other, small patches change places with their neighbours."""
        reach = _FARTHEST_MOVE * self._uniform(x)
        for axis in range(2, x.dim()):
            patch = [torch.arange(size) // max(1, size // _PATCHES_A_SIDE) for size in x.shape[2:]]
            grid = torch.meshgrid(*patch, indexing="ij")
            jitter = torch.randn(len(x), 1, *(int(p[-1]) + 1 for p in patch), generator=self.generator)
            for along, owners in enumerate(patch, start=2):
                jitter = jitter.index_select(along, owners)
            order = (grid[axis - 2] + reach * jitter).argsort(dim=axis, stable=True)
            x = x.gather(axis, order.expand_as(x))
        return x
