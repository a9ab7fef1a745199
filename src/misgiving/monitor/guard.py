"""Keeps inputs that are broken or on the wrong scale away from the model."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from misgiving.errors import DataError
from misgiving.outputs import as_tensor
from misgiving.preprocessing import channels_first, conform, find_unusable, to_unit_range

_TOO_LARGE, _TOO_SMALL = 4, 1 / 20  # times the largest and the smallest peak in training


def peaks(x: Tensor) -> Tensor:
    return x.reshape(len(x), -1).float().abs().amax(1)


@dataclass(frozen=True)
class PixelGuard:
    """For a built-in network: takes images in any layout and size, as uint8 or as floats in [0, 1]."""

    shape: list[int]

    def admit(self, batch: Any) -> tuple[Tensor, dict[int, str]]:
        images = as_tensor(batch)
        if images.dim() == 3 and (images.shape[2] in (3, 4) or images.shape[0] == self.shape[0] == 3):
            raise DataError(f"Shape {tuple(images.shape)} looks like one colour image: add a batch dimension.")
        images = channels_first(images)
        problems = find_unusable(images)
        inputs = to_unit_range(conform(images, tuple(self.shape)))
        return inputs.contiguous(memory_format=torch.channels_last), problems


@dataclass(frozen=True)
class RangeGuard:
    """For a user's network: takes what its training loader gave, judged by the peak magnitudes seen there."""

    shape: list[int]
    floats: bool
    smallest_peak: float
    largest_peak: float

    def admit(self, batch: Any) -> tuple[Tensor, dict[int, str]]:
        x = as_tensor(batch)
        channels_moved = x.dim() == 4 and self.shape[0] <= 4 and x.shape[1] != self.shape[0]
        if x.dim() != len(self.shape) + 1 or channels_moved:
            raise DataError(f"The monitor was fitted on batches of shape {('N', *self.shape)}, not {tuple(x.shape)}.")
        if not self.floats:
            if x.is_floating_point():
                raise DataError("The monitor was fitted on integer inputs, so floats are on an unknown scale.")
            return x, {}
        x = x if x.is_floating_point() else x.float()
        peak = peaks(x)
        off = (peak > _TOO_LARGE * self.largest_peak) | ((peak > 0) & (peak < _TOO_SMALL * self.smallest_peak))
        usual = f"training inputs peak between {self.smallest_peak:.3g} and {self.largest_peak:.3g}"
        scale = {row: f"wrong scale: it peaks at {peak[row]:.3g}, but {usual}" for row in off.nonzero()[:, 0].tolist()}
        return x, scale | find_unusable(x, pixels=False)
