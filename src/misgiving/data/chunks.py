"""What every reader yields: a few hundred inputs at a time, so that memory does not grow with the data."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import Tensor

from misgiving.data.pixels import channels_first
from misgiving.errors import DataError
from misgiving.utils.console import say

CHUNK_ROWS = 512
MAX_BYTES_AT_ONCE = 2**31
_CHUNK_VALUES = 1 << 24
UNSPLIT = "all"
SUBFOLDER = "subfolder"  # the column that names the folder inside the class folder
_SAMPLE_SIZE, _ROWS_LOOKED_INTO = 256, 32_768

File = Path | BinaryIO


@dataclass(frozen=True)
class Interval:
    """A part of an EDF file, in seconds."""

    file: Path
    start: float
    end: float


@dataclass(frozen=True, eq=False)
class SignalArray:
    """Channels × samples."""

    samples: np.ndarray
    sample_rate: float
    channels: list[str] | None


Source = File | Interval | SignalArray | str  # the last is a text itself


@dataclass
class Chunk:
    """`inputs` are N×C×H×W images, or sources that are still to be decoded."""

    ids: Sequence[str]
    inputs: Tensor | Sequence[Source]
    labels: np.ndarray | None = None
    columns: dict[str, np.ndarray] = field(default_factory=dict)

    def subset(self, rows: list[int]) -> Chunk:
        inputs = self.inputs[rows] if isinstance(self.inputs, Tensor) else [self.inputs[row] for row in rows]
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Chunk(
            [self.ids[row] for row in rows], inputs, None if self.labels is None else self.labels[rows], columns
        )


@dataclass
class Part:
    """One split of a data set. `names` are the classes that integer labels stand for, if the source says.

    `left_out` has the reason for each file or row of the source that is in no split.
    """

    origin: str
    size: int
    chunks: Callable[[], Iterator[Chunk]]
    names: list[str] | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    labelled_by: str = ""

    def sample(self) -> Iterator[tuple[str, Any]]:
        """Ids and sources from all over a folder; of a table or an array, only from as far as is quick to read."""
        reach, seen = self.size, 0
        for chunk in self.chunks():
            reach = reach if isinstance(chunk.inputs[0], Path) else min(reach, _ROWS_LOOKED_INTO)
            step = max(1, reach // _SAMPLE_SIZE)
            yield from zip(chunk.ids[-seen % step :: step], chunk.inputs[-seen % step :: step], strict=True)
            if (seen := seen + len(chunk.ids)) >= reach:
                return


def rows_at_once(sample_shape: Sequence[int]) -> int:
    return min(CHUNK_ROWS, max(1, _CHUNK_VALUES // max(1, math.prod(sample_shape))))


def check_bytes(what: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if (size := math.prod(shape) * dtype.itemsize) > MAX_BYTES_AT_ONCE:
        raise DataError(f"{what} would take {size / 2**30:.1f} GiB at once; the limit is {MAX_BYTES_AT_ONCE >> 30}.")


def array_part(origin: str, images: np.ndarray, labels: np.ndarray) -> Part:
    """A split that is already in memory."""

    def chunks() -> Iterator[Chunk]:
        for start in range(0, len(images), CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            ids = [str(row) for row in range(len(images))[rows]]
            yield Chunk(ids, channels_first(torch.tensor(images[rows])), labels[rows].astype(np.int64))

    return Part(origin, len(images), chunks)


def evaluation_part(parts: dict[str, Part]) -> Part:
    """The split of another data set that serves as a shift."""
    if "test" in parts and UNSPLIT in parts:
        say(f"{parts['test'].origin}: only the test split is used, not the {parts[UNSPLIT].size:,} inputs beside it.")
    return next(parts[split] for split in ("test", UNSPLIT, "val", "train") if split in parts)
