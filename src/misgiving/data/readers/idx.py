"""MNIST's idx files, packed or not."""

import gzip
import zlib
from pathlib import Path

import numpy as np

from misgiving.data.chunks import SPLIT_NAMES, Part, array_part
from misgiving.errors import DataError


def read(files: list[Path]) -> dict[str, Part]:
    by_name = {file.name.lower().removesuffix(".gz").replace(".idx", "-idx"): file for file in files}
    parts = {}
    for prefix in ("train", "t10k"):
        images, labels = by_name.get(f"{prefix}-images-idx3-ubyte"), by_name.get(f"{prefix}-labels-idx1-ubyte")
        if images and labels:
            parts[SPLIT_NAMES[prefix]] = array_part(str(images), _array(images, 3), _array(labels, 1))
    return parts


def _array(path: Path, dimensions: int) -> np.ndarray:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
        shape = np.frombuffer(content, ">u4", dimensions, offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise DataError(f"{path} is truncated or damaged: {error}") from error
