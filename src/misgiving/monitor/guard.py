"""Keeps inputs that are broken or on the wrong scale away from a user's own network."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from misgiving.errors import DataError
from misgiving.outputs import as_tensor
from misgiving.preprocessing import find_unusable

_TOO_LARGE, _TOO_SMALL = 4, 1 / 20  # times the largest and the smallest peak in training


def peaks(x: Tensor) -> Tensor:
    return x.reshape(len(x), -1).float().abs().amax(1)


@dataclass(frozen=True)
class RangeGuard:
    """Takes what the training loader gave, judged by the peak magnitudes seen there."""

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
