"""Decoded inputs: in memory while they are few, and beyond that in a temporary file that no kill leaves behind."""

import math
import shutil
import tempfile
import weakref
from itertools import pairwise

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

    def add(self, inputs: Tensor) -> None:
        try:
            self._file.seek(self.count * self._row_bytes)
            self._file.write(inputs.to(self.dtype).movedim(1, -1).contiguous().numpy().data)
            self._file.flush()
        except OSError as error:
            raise DataError(_no_room(f"the decoded data ({error.strerror})")) from error
        self.count += len(inputs)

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


def _no_room(what: str) -> str:
    return f"{tempfile.gettempdir()} has no room for {what}. Set TMPDIR to a larger disk, or choose a smaller size."
