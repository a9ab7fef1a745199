"""MNIST-C and CIFAR-10-C as their official archives unpack. The arrays are memory-mapped and sampled."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from misgiving.data.chunks import Chunk, Part
from misgiving.data.pixels import channels_first
from misgiving.errors import DataError

_SEVERITIES = 5


def _array(path: Path) -> np.ndarray:
    try:
        return np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise DataError(f"{path} is missing, truncated or damaged: {error}") from error


def is_laid_out(folder: Path) -> bool:
    return (folder / "labels.npy").exists() or any(folder.glob("*/test_images.npy"))


def read(folder: Path, corruptions: list[str], per_corruption: int) -> Part:
    """Up to `per_corruption` images of each corruption, always the same ones."""
    by_severity = (folder / "labels.npy").exists()
    arrays = {}
    for name in corruptions:
        files = (f"{name}.npy", "labels.npy") if by_severity else (f"{name}/test_images.npy", f"{name}/test_labels.npy")
        images, labels = arrays[name] = _array(folder / files[0]), _array(folder / files[1])
        if len(images) != len(labels):
            raise DataError(f"{folder / files[0]} has {len(images)} images for {len(labels)} labels.")

    def chunks() -> Iterator[Chunk]:
        generator = np.random.default_rng(0)
        for name, (images, labels) in arrays.items():
            rows = np.sort(generator.permutation(len(images))[:per_corruption])
            columns = {"corruption": np.full(len(rows), name)}
            if by_severity:
                columns["severity"] = rows * _SEVERITIES // len(images) + 1
            pixels = channels_first(torch.tensor(images[rows]))
            yield Chunk([f"{name}/{row}" for row in rows], pixels, labels[rows].astype(np.int64), columns)

    return Part(str(folder), sum(min(per_corruption, len(images)) for images, _ in arrays.values()), chunks)
