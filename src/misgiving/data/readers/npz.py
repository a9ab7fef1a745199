"""NumPy archives with `x` and `y`, or `x_train`, `y_train` and so on. Inputs are streamed, not loaded whole."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import torch

from misgiving.data.chunks import UNSPLIT, Chunk, Part, SignalArray, check_bytes, rows_at_once
from misgiving.data.decoding.limits import check_size
from misgiving.data.decoding.recording import MAX_CHANNELS, check_rate, microvolts_in
from misgiving.data.names import SPLIT_NAMES
from misgiving.data.pixels import channels_first
from misgiving.errors import DataError

MAX_ROWS = 100_000_000
_SPLIT_OF_SUFFIX = {"": UNSPLIT} | {f"_{name}": split for name, split in SPLIT_NAMES.items()}
_RATE_KEYS = ("sample_rate", "sampling_rate", "sfreq", "fs")

Inputs = torch.Tensor | Sequence[SignalArray]
Reader = Callable[[str, "Arrays"], Callable[[np.ndarray], Inputs]]


class Arrays:
    """The arrays of an open archive by their names in lower case. A header is checked before it is believed."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.members = {name[:-4].lower(): name for name in archive.namelist() if name.endswith(".npy")}

    def open(self, key: str) -> tuple[IO[bytes], tuple[int, ...], bool, np.dtype]:
        """The stream at its first value, the shape, whether it is in Fortran order, and the type."""
        npy, member = np.lib.format, self.archive.open(self.members[key])
        read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
        shape, by_column, dtype = read_header(member)
        size = self.archive.getinfo(self.members[key]).file_size
        if min(shape, default=0) < 0 or (not dtype.hasobject and math.prod(shape) * dtype.itemsize > size):
            raise DataError(f"{key} is truncated: it is too short for its shape {shape}.")
        return member, shape, by_column, dtype

    def whole(self, key: str) -> np.ndarray:
        _, shape, _, dtype = self.open(key)
        if dtype.hasobject:
            raise DataError(f"{key} holds Python objects, which are not safe to load. Save it with .astype(str).")
        check_bytes(key, shape, dtype)
        return np.lib.format.read_array(self.archive.open(self.members[key]))

    def sample_rate(self) -> float | None:
        rates = next((np.unique(self.whole(key)) for key in _RATE_KEYS if key in self.members), None)
        if rates is not None and (len(rates) != 1 or rates.dtype.kind not in "uif"):
            raise DataError("sample_rate must be one number.")
        return None if rates is None else check_rate(float(rates[0]))


@contextmanager
def _opened(path: Path) -> Iterator[Arrays]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield Arrays(archive)
    except DataError as error:
        raise DataError(f"{path}: {error}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError) as error:
        raise DataError(f"{path} is truncated or not a plain .npz file: {error}") from error


def sample_rate_of(path: Path) -> float:
    """0 for anything but an archive of signals."""
    if path.suffix.lower() != ".npz":
        return 0
    with _opened(path) as arrays:
        return arrays.sample_rate() or 0


def read(path: Path, reader: Reader) -> dict[str, Part]:
    with _opened(path) as arrays:
        suffixes = [suffix for suffix in _SPLIT_OF_SUFFIX if f"x{suffix}" in arrays.members]
        if not suffixes:
            found = ", ".join(arrays.members) or "none"
            raise DataError(f"it needs an array x, or x_train and x_test, but holds {found}.")
        return {_SPLIT_OF_SUFFIX[suffix]: _part(path, arrays, suffix, reader) for suffix in suffixes}


def image_reader(key: str, arrays: Arrays) -> Callable[[np.ndarray], Inputs]:
    _, shape, _, dtype = arrays.open(key)
    if len(shape) < 3 or dtype.kind not in "uif":
        raise DataError(f"{key} is {dtype} of shape {shape}; images are N×H×W, N×H×W×C or N×C×H×W.")
    if arrays.sample_rate():
        raise DataError("it has a sample_rate, so it holds signals, but the model takes images.")
    check_size(*sorted(shape[1:])[-2:])
    return lambda block: channels_first(torch.from_numpy(block))


def signal_reader(key: str, arrays: Arrays) -> Callable[[np.ndarray], Inputs]:
    (_, shape, _, dtype), rate = arrays.open(key), arrays.sample_rate()
    count = min(shape[1:]) if len(shape) == 3 else 1
    if len(shape) not in (2, 3) or dtype.kind not in "uif" or not 0 < count <= MAX_CHANNELS:
        raise DataError(f"{key} is {dtype} of shape {shape}; signals are N×T or N×C×T, with C up to {MAX_CHANNELS:,}.")
    if rate is None:
        raise DataError("signals need a number sample_rate, in Hz.")
    names = arrays.whole("channels").astype(str).ravel().tolist() if "channels" in arrays.members else None
    if names is not None and len(names) != count:
        raise DataError(f"channels has {len(names)} names, but {key} of shape {shape} has {count} channels.")
    unit = str(arrays.whole("unit").astype(str).ravel()[0]) if "unit" in arrays.members else "uV"
    if (factor := microvolts_in(unit)) is None:
        raise DataError(f"its unit is '{unit}', not nV, uV, mV or V.")

    def signals(block: np.ndarray) -> Inputs:
        rows = block.reshape(len(block), shape[1], -1).astype(np.float32) * np.float32(factor)
        return [SignalArray(row if len(row) == count else row.T, rate, names) for row in rows]

    return signals


def _columns(arrays: Arrays, suffix: str, count: int) -> dict[str, np.ndarray]:
    columns = {}
    for key in arrays.members:
        if key.endswith(suffix) and key not in (f"x{suffix}", "channels", "unit", *_RATE_KEYS):
            shape = arrays.open(key)[1]
            if shape in ((count,), (count, 1)):
                columns[key.removesuffix(suffix)] = arrays.whole(key).ravel()
            elif key == f"y{suffix}" and len(shape) == 2 and shape[0] == count:
                one_hot = arrays.whole(key)
                columns["y"] = np.where((one_hot != 0).sum(1) == 1, one_hot.argmax(1), np.nan)
            elif key == f"y{suffix}":
                raise DataError(f"{key} has shape {shape}, not one label for each of {count} inputs.")
    return columns


def _part(path: Path, arrays: Arrays, suffix: str, reader: Reader) -> Part:
    key = f"x{suffix}"
    as_inputs = reader(key, arrays)
    _, shape, _, dtype = arrays.open(key)
    if shape[0] > MAX_ROWS or not math.prod(shape[1:]):
        raise DataError(f"{key} has shape {shape}; it may hold up to {MAX_ROWS:,} inputs, none of them empty.")
    check_bytes(f"one input of {key}", shape[1:], dtype)
    columns = _columns(arrays, suffix, shape[0])
    labels, ids = columns.pop("y", None), columns.pop("id", np.arange(shape[0]))

    def chunks() -> Iterator[Chunk]:
        with _opened(path) as reopened:
            for rows, block in _blocks(reopened, key):
                extras = {name: column[rows] for name, column in columns.items()}
                known = None if labels is None else labels[rows]
                yield Chunk(ids[rows].astype(str).tolist(), as_inputs(block), known, extras)

    return Part(str(path), shape[0], chunks)


def _blocks(arrays: Arrays, key: str) -> Iterator[tuple[slice, np.ndarray]]:
    member, shape, by_column, dtype = arrays.open(key)
    step, row_bytes = rows_at_once(shape[1:]), math.prod(shape[1:]) * dtype.itemsize
    whole = arrays.whole(key) if by_column else None  # in Fortran order an input is spread over the whole array
    for rows in (slice(start, start + step) for start in range(0, shape[0], step)):
        block = np.frombuffer(member.read(step * row_bytes), dtype) if whole is None else whole[rows]
        yield rows, block.reshape(-1, *shape[1:]).astype(dtype.newbyteorder("="), order="C")
