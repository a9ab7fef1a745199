"""A batch of a model's inputs: one tensor, a list of texts, or a tuple or dict of those with a row for each input."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from misgiving.errors import DataError

_POSITIONS_AT_ONCE = 1 << 17  # activations of a batch this large stay near the processor's cache
_SAMPLES_IN_A_POSITION = 8  # a network for signals strides from its first layer on
_POSITIONS_IN_A_TOKEN = 32
_TEXTS_AT_ONCE = 64

Column = Tensor | list[str]
Inputs = Column | tuple[Column, ...] | dict[str, Column]


def as_tensor(values: Any) -> Tensor:
    """From a tensor, an array, or a list of either."""
    if isinstance(values, Tensor):
        return values.detach() if values.layout == torch.strided else values.detach().to_dense()
    first = next(iter(values), None) if isinstance(values, list | tuple) else values
    if isinstance(first, str | Path):
        raise DataError("This model takes images or arrays of numbers, not texts or paths. Open the files first.")
    try:
        if isinstance(values, list | tuple) and values and isinstance(values[0], Tensor):
            return torch.stack(values).detach()
        return torch.from_numpy(np.array(values, order="C"))
    except (TypeError, ValueError, RuntimeError) as error:
        raise DataError(f"Cannot make one array of numbers from this {type(values).__name__}: {error}") from error


def columns_of(inputs: Inputs) -> dict[str, Column]:
    """By keyword, or by place. A lone column has the place "0"."""
    if isinstance(inputs, dict):
        return inputs
    return {str(place): column for place, column in enumerate(inputs if isinstance(inputs, tuple) else [inputs])}


def map_columns(change: Callable[[Any], Any], inputs: Inputs) -> Any:
    if isinstance(inputs, dict):
        return {name: change(column) for name, column in inputs.items()}
    return tuple(map(change, inputs)) if isinstance(inputs, tuple) else change(inputs)


def first_column(inputs: Inputs) -> Column:
    return next(iter(columns_of(inputs).values()))


def count_of(inputs: Inputs) -> int:
    first = first_column(inputs)
    return first.shape[0] if isinstance(first, Tensor) else len(first)  # len() would fix an exported batch size


def take(inputs: Inputs, rows: Sequence[int] | slice) -> Inputs:
    def of_column(column: Column) -> Column:
        if isinstance(rows, slice):
            return column[rows]
        return column[list(rows)] if isinstance(column, Tensor) else [column[row] for row in rows]

    return map_columns(of_column, inputs)


def describe_shapes(inputs: Inputs) -> str:
    return str(map_columns(lambda column: list(column.shape) if isinstance(column, Tensor) else "text", inputs))


def find_not_finite(x: Tensor) -> dict[int, str]:
    """The rows that hold NaN or infinity, with that as the reason."""
    if not x.is_floating_point() or not x.numel():
        return {}
    rows = x.reshape(len(x), -1)
    broken = ~(rows.amin(1).isfinite() & rows.amax(1).isfinite())
    return dict.fromkeys(broken.nonzero()[:, 0].tolist(), "the input holds NaN or infinity")


def inputs_at_once(shape: Sequence[int]) -> int:
    """A good batch size for evaluating inputs of `shape`: tokens or features, a signal, or an image."""
    if len(shape) > 2:
        positions = math.prod(shape) // min(shape)  # the shortest axis holds the channels
    else:
        positions = shape[1] // _SAMPLES_IN_A_POSITION if len(shape) == 2 else math.prod(shape)
    return min(512, max(8, _POSITIONS_AT_ONCE // max(1, positions)))


def pieces_of(inputs: Inputs, size: int | None = None) -> Iterator[Inputs]:
    """Batches of up to `size` inputs, by default of a size that suits them. An exported graph takes any batch whole."""
    first = first_column(inputs)
    if torch.compiler.is_exporting() and size is None:
        return iter([inputs])
    if size is None and isinstance(first, Tensor):
        are_tokens = first.dim() == 2 and not first.is_floating_point()
        size = inputs_at_once([first.shape[1] * _POSITIONS_IN_A_TOKEN] if are_tokens else first.shape[1:])
    size = size or _TEXTS_AT_ONCE
    return (take(inputs, slice(start, start + size)) for start in range(0, len(first), size))


def in_blocks(rows: Tensor, size: int) -> Sequence[Tensor]:
    """Pieces that bound the memory of a computation. An exported graph takes any batch whole."""
    return [rows] if torch.compiler.is_exporting() or len(rows) <= size else rows.split(size)
