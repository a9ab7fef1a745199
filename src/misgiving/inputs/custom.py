"""A user's own tensors, tuples, dicts and texts, as the training loader gave them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from misgiving.errors import DataError
from misgiving.inputs.base import InputKind, Problems, refuse_sample_rate
from misgiving.inputs.batch_format import BatchFormat, as_record, check_rows, is_text
from misgiving.inputs.samples import collate, is_sample, shapes_of
from misgiving.utils.batches import Column, Inputs, columns_of, find_not_finite, first_column, map_columns

_TOO_LARGE, _TOO_SMALL = 4, 1 / 20  # times the largest and the smallest peak in training


def _peaks(x: Tensor) -> Tensor:
    rows = x.unsqueeze(-1).flatten(1) if x.shape[1:].numel() else x.new_zeros(len(x), 1)
    return torch.maximum(rows.amax(1), -rows.amin(1)).cpu().float()


@dataclass(frozen=True)
class ValueRange:
    """The peak magnitudes of the training inputs. Integers are not judged by them."""

    floats: bool
    smallest_peak: float = 0.0
    largest_peak: float = 0.0

    @classmethod
    def of(cls, x: Tensor) -> ValueRange:
        if not x.is_floating_point():
            return cls(floats=False)
        low, high = map(float, _peaks(x).aminmax())
        if not high < torch.inf:
            raise DataError("The training data holds NaN or infinity.")
        return cls(True, low, high)

    def widened(self, other: ValueRange) -> ValueRange:
        low, high = min(self.smallest_peak, other.smallest_peak), max(self.largest_peak, other.largest_peak)
        return replace(self, smallest_peak=low, largest_peak=high)

    def fits(self, x: Tensor) -> Tensor:
        peak = _peaks(x)
        return (peak <= _TOO_LARGE * self.largest_peak) & ((peak == 0) | (peak >= _TOO_SMALL * self.smallest_peak))

    def problems(self, x: Tensor) -> Problems:
        if (fits := self.fits(x)).all():
            return {}
        usual, peak = f"training inputs peak between {self.smallest_peak:.3g} and {self.largest_peak:.3g}", _peaks(x)
        rows = (~fits).nonzero()[:, 0].tolist()
        return {row: f"wrong scale: it peaks at {peak[row]:.3g}, but {usual}" for row in rows} | find_not_finite(x)


@dataclass(frozen=True)
class CustomInputs(InputKind):
    """`shape` is that of the first column's inputs in the first batch. Texts have none, and no entry in `ranges`."""

    ranges: dict[str, ValueRange]
    format: BatchFormat

    name = "custom"

    def __str__(self) -> str:
        names = f"{', '.join(self.format.names)}: " if self.format.names else ""
        if not self.ranges:
            return f"{names}texts"
        values = "floats" if next(iter(self.ranges.values())).floats else "integers"
        return f"{names}{values} such as {' × '.join(map(str, ('N', *self.shape)))}"

    @classmethod
    def like(cls, inputs: Inputs, batch_format: BatchFormat) -> Self:
        ranges = {name: ValueRange.of(x) for name, x in columns_of(inputs).items() if isinstance(x, Tensor)}
        first = first_column(inputs)
        return cls(tuple(first.shape[1:]) if isinstance(first, Tensor) else (), ranges, batch_format)

    def widened_by(self, inputs: Inputs) -> Self:
        seen = self.like(inputs, self.format).ranges
        return replace(self, ranges={name: known.widened(seen[name]) for name, known in self.ranges.items()})

    @property
    def batch_format(self) -> BatchFormat:
        return self.format

    def is_single(self, item: Any) -> bool:
        item = as_record(item)
        if isinstance(item, Mapping | tuple) and is_sample(item):
            return True
        if isinstance(item, tuple) and len(item) > max(self.format.inputs_at, default=len(item)):
            item = item[self.format.inputs_at[0]]
        if isinstance(item, Mapping | tuple):
            item = item.get(next(iter(self.format.names), None)) if isinstance(item, Mapping) else item[0]
        return isinstance(item, str) or (item is not None and not is_text(item) and _rank(item) == len(self.shape))

    def rows_by_length(self, batch: Any) -> list[list[int]]:
        groups = defaultdict(list)
        if isinstance(batch, list) and (self.format.count == 1 or all(isinstance(x, Mapping | tuple) for x in batch)):
            for row, item in enumerate(batch if all(map(self.is_single, batch)) else []):
                groups[shapes_of(item)].append(row)
        return list(groups.values())

    def admit(self, batch: Any, sample_rate: float | None = None) -> tuple[Inputs, Problems]:
        """From a loader's whole batch, its inputs alone, a list of single inputs, or one of them."""
        refuse_sample_rate(sample_rate)
        given = as_record(batch)
        if isinstance(given, tuple | list) and all(
            isinstance(item, Mapping | tuple) and self.is_single(item) for item in given
        ):
            given = collate(list(given))
        if not (isinstance(given, tuple | list) and all(map(self.is_single, given))):
            given = self.format.split(given).inputs
        inputs = check_rows(self._with_batch_axis(self.format.inputs(given)))
        columns, problems = dict[str, Column](), Problems()
        for name, x in columns_of(inputs).items():
            known = self.ranges.get(name)
            if known and not isinstance(x, Tensor):
                raise DataError("The monitor was fitted on tensors, not on texts: tokenise them as for training.")
            if known and isinstance(x, Tensor) and x.is_floating_point() and not known.floats:
                raise DataError("The monitor was fitted on integer inputs, so floats are on an unknown scale.")
            if known and isinstance(x, Tensor) and known.floats:
                x = x if x.is_floating_point() else x.float()
                problems |= known.problems(x) if len(x) else {}
            columns[name] = x
        converted = iter(columns.values())
        return map_columns(lambda _: next(converted), inputs), problems

    def _with_batch_axis(self, inputs: Inputs) -> Inputs:
        x = first_column(inputs)
        if not isinstance(x, Tensor):
            return inputs
        if x.shape == self.shape or (x.dim() == len(self.shape) == 1 and not x.is_floating_point()):
            return map_columns(lambda column: column[None], inputs)
        channels_moved = x.dim() == 4 and min(self.shape) <= 4 and x.shape[1 + np.argmin(self.shape)] != min(self.shape)
        if x.dim() != len(self.shape) + 1 or channels_moved:
            raise DataError(f"The monitor was fitted on batches of shape {('N', *self.shape)}, not {tuple(x.shape)}.")
        return inputs


def _rank(item: Any) -> int:
    return 1 + _rank(item[0]) if isinstance(item, list) and item else getattr(item, "ndim", 0)
