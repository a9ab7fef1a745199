"""Decoded inputs: in memory while they are few, and beyond that in a temporary file that no kill leaves behind."""

import math
import shutil
import tempfile
import weakref
from array import array
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from misgiving.errors import DataError

BYTES_IN_MEMORY = 256 * 2**20


class InputCache:
    """Inputs of one `shape`, stored channels last."""

    def __init__(self, shape: tuple[int, ...], dtype: torch.dtype, expected: int = 0) -> None:
        self.shape, self.dtype, self.count = shape, dtype, 0
        self._row_bytes = math.prod(shape) * dtype.itemsize
        needed = expected * self._row_bytes
        if needed > BYTES_IN_MEMORY and needed > shutil.disk_usage(tempfile.gettempdir()).free:
            raise DataError(_no_room(f"{needed / 2**30:,.1f} GiB of decoded data"))
        self._file = tempfile.SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @staticmethod
    def of(shape: tuple[int, ...], dtype: torch.dtype, expected: int) -> InputCache:
        """Inputs without a shape are rows of bytes, of any length."""
        return (InputCache if shape else RaggedCache)(shape, dtype, expected)

    def add(self, inputs: Tensor) -> Iterable[Any]:
        """Returns each input as it is stored."""
        stored = inputs.to(self.dtype).movedim(1, -1).contiguous().numpy()
        self._append(stored, len(inputs))
        return stored

    def _append(self, values: np.ndarray, count: int) -> None:
        try:
            self._file.seek(0, 2)
            self._file.write(values.data)
            self._file.flush()
        except OSError as error:
            raise DataError(_no_room(f"the decoded data ({error.strerror})")) from error
        self.count += count

    def read(self, rows: np.ndarray) -> Tensor:
        """Channels first, with the strides of channels last."""
        inputs = torch.empty(len(rows), *self.shape[1:], self.shape[0], dtype=self.dtype)
        if len(rows):
            target, size = inputs.numpy().data.cast("B"), self._row_bytes
            starts = np.append(0, np.flatnonzero(np.diff(rows) != 1) + 1)  # neighbours are read in one piece
            for (first, last), row in zip(pairwise([*starts.tolist(), len(rows)]), rows[starts].tolist(), strict=True):
                self._file.seek(row * size)
                self._file.readinto(target[first * size : last * size])
        return inputs.movedim(-1, 1)


class RaggedCache(InputCache):
    """Rows of bytes without the zeros that pad them. They come back padded to the longest that is read."""

    def __init__(self, shape: tuple[int, ...], dtype: torch.dtype, expected: int = 0) -> None:
        super().__init__(shape, dtype, expected)
        self._starts = array("q", [0])

    def add(self, inputs: Tensor) -> list[np.ndarray]:
        values = inputs.numpy()
        stored, ends = values[values != 0], np.count_nonzero(values, axis=1).cumsum()
        self._append(stored, len(inputs))
        self._starts.extend((self._starts[-1] + ends).tolist())
        return np.split(stored, ends[:-1])

    def read(self, rows: np.ndarray) -> Tensor:
        spans = [self._starts[row : row + 2] for row in rows.tolist()]
        inputs = np.zeros((len(rows), max([1, *(end - start for start, end in spans)])), np.uint8)
        for target, (start, end) in zip(inputs, spans, strict=True):
            self._file.seek(start)
            self._file.readinto(target[: end - start].data)
        return torch.from_numpy(inputs)


def _no_room(what: str) -> str:
    return f"{tempfile.gettempdir()} has no room for {what}. Set TMPDIR to a larger disk, or choose a smaller size."
