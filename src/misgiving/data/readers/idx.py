"""MNIST's idx files, packed or not."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np

from misgiving.data.chunks import Part, array_part, check_bytes
from misgiving.data.names import SPLIT_NAMES
from misgiving.errors import DataError


def read(files: list[Path]) -> tuple[dict[str, Part], list[Path]]:
    """Also returns the files that it used."""
    by_name = {
        file.name.lower().removesuffix(".gz").replace(".idx", "-idx"): file
        for file in files
        if "idx" in file.name.lower()
    }
    parts, used = {}, []
    for prefix in ("train", "t10k"):
        images, labels = by_name.get(f"{prefix}-images-idx3-ubyte"), by_name.get(f"{prefix}-labels-idx1-ubyte")
        if images and labels:
            parts[SPLIT_NAMES[prefix]] = array_part(str(images), _array(images, 3), _array(labels, 1))
            used += [images, labels]
    return parts, used


def _array(path: Path, dimensions: int) -> np.ndarray:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            shape = tuple(np.frombuffer(file.read(4 + 4 * dimensions), ">u4", dimensions, offset=4).tolist())
            check_bytes(f"{path}, of shape {shape},", shape, np.dtype(np.uint8))
            return np.frombuffer(file.read(math.prod(shape) + 1), np.uint8).reshape(shape)
    except DataError:
        raise
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise DataError(f"{path} is truncated or damaged: {error}") from error
