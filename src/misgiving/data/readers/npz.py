"""NumPy archives with `x` and `y`, or `x_train`, `y_train` and so on. Images are streamed, not loaded whole."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import torch

from misgiving.data.chunks import SPLIT_NAMES, UNSPLIT, Chunk, Part, rows_at_once
from misgiving.errors import DataError
from misgiving.preprocessing import channels_first

_SPLIT_OF_SUFFIX = {"": UNSPLIT} | {f"_{name}": split for name, split in SPLIT_NAMES.items()}


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except DataError as error:
        raise DataError(f"{path}: {error}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError) as error:
        raise DataError(f"{path} is truncated or not a plain .npz file: {error}") from error


def _header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    npy = np.lib.format
    return (npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0)(member)


def read(path: Path) -> dict[str, Part]:
    with _opened(path) as archive:
        members = {name[:-4].lower(): name for name in archive.namelist() if name.endswith(".npy")}
        suffixes = [suffix for suffix in _SPLIT_OF_SUFFIX if f"x{suffix}" in members]
        if not suffixes:
            raise DataError(f"it needs an array x, or x_train and x_test, but holds {', '.join(members) or 'none'}.")
        return {_SPLIT_OF_SUFFIX[suffix]: _part(path, archive, members, suffix) for suffix in suffixes}


def _part(path: Path, archive: zipfile.ZipFile, members: dict[str, str], suffix: str) -> Part:
    images = members[f"x{suffix}"]
    shape, _, dtype = _header(archive.open(images))
    if len(shape) < 3 or dtype.kind not in "uif":
        raise DataError(f"x{suffix} is {dtype} of shape {shape}; images are N×H×W, N×H×W×C or N×C×H×W.")
    if math.prod(shape) * dtype.itemsize > archive.getinfo(images).file_size:
        raise DataError(f"x{suffix} is truncated: it is too short for its shape {shape}.")
    columns = {}
    for key, name in members.items():
        if name != images and key.endswith(suffix):
            column_shape, _, kind = _header(archive.open(name))
            if kind.hasobject and column_shape[:1] == shape[:1]:
                raise DataError(f"{key} holds Python objects, which are not safe to load. Save it with .astype(str).")
            if column_shape in (shape[:1], (shape[0], 1)):
                columns[key.removesuffix(suffix)] = np.lib.format.read_array(archive.open(name)).ravel()
            elif key == f"y{suffix}" and len(column_shape) == 2 and column_shape[0] == shape[0]:
                one_hot = np.lib.format.read_array(archive.open(name))
                columns["y"] = np.where((one_hot != 0).sum(1) == 1, one_hot.argmax(1), np.nan)
            elif key == f"y{suffix}":
                raise DataError(f"{key} has shape {column_shape}, not one label for each of {shape[0]} images.")
    labels, ids = columns.pop("y", None), columns.pop("id", np.arange(shape[0]))

    def chunks() -> Iterator[Chunk]:
        start = 0
        for block in _blocks(path, images):
            rows, start = slice(start, start + len(block)), start + len(block)
            extras = {name: column[rows] for name, column in columns.items()}
            yield Chunk(ids[rows].astype(str).tolist(), block, None if labels is None else labels[rows], extras)

    return Part(str(path), shape[0], chunks)


def _blocks(path: Path, name: str) -> Iterator[torch.Tensor]:
    with _opened(path) as archive, archive.open(name) as member:
        shape, by_column, dtype = _header(member)
        step, row_bytes = rows_at_once(shape[1:]), math.prod(shape[1:]) * dtype.itemsize
        # In Fortran order an image is spread over the whole array.
        whole = np.lib.format.read_array(archive.open(name)) if by_column else None
        for start in range(0, shape[0], step):
            if whole is None:
                block = np.frombuffer(member.read(step * row_bytes), dtype).reshape(-1, *shape[1:])
            else:
                block = whole[start : start + step]
            yield channels_first(torch.from_numpy(block.astype(dtype.newbyteorder("="), order="C")))
