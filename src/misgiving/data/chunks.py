"""What every reader yields: a few hundred inputs at a time, so that scoring needs little memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from torch import Tensor

from misgiving.preprocessing import channels_first

CHUNK_ROWS = 512
_CHUNK_VALUES = 1 << 24
SPLIT_NAMES = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val"}
SPLIT_NAMES |= {"test": "test", "testing": "test", "t10k": "test", "dev": "val"}
UNSPLIT = "all"

ImageFile = Path | BinaryIO


@dataclass
class Chunk:
    """`images` is an N×C×H×W tensor, or image files that are still to be decoded."""

    ids: Sequence[str]
    images: Tensor | Sequence[ImageFile]
    labels: np.ndarray | None = None
    columns: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass
class Part:
    """One split of a data set. `names` are the classes that integer labels stand for, if the source says."""

    origin: str
    size: int
    chunks: Callable[[], Iterator[Chunk]]
    names: list[str] | None = None


def rows_at_once(sample_shape: Sequence[int]) -> int:
    return min(CHUNK_ROWS, max(1, _CHUNK_VALUES // max(1, math.prod(sample_shape))))


def array_part(origin: str, images: np.ndarray, labels: np.ndarray) -> Part:
    """A split that is already in memory."""

    def chunks() -> Iterator[Chunk]:
        for start in range(0, len(images), CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            ids = [str(row) for row in range(len(images))[rows]]
            yield Chunk(ids, channels_first(torch.tensor(images[rows])), labels[rows].astype(np.int64))

    return Part(origin, len(images), chunks)
