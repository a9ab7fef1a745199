"""A set of images in memory."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from misgiving.console import progress
from misgiving.data.chunks import UNSPLIT, Part
from misgiving.data.decoding import decode, open_image, to_tensor
from misgiving.data.labels import label_names
from misgiving.errors import DataError
from misgiving.preprocessing import to_unit_range

MAX_BYTES = 16 * 2**30
_IMAGES_LOOKED_AT = 256


@dataclass(frozen=True)
class Examples:
    """`images` is N×C×H×W, channels last, as uint8 or floats in [0, 1]. `labels` are class names, "" if unknown."""

    origin: str
    images: Tensor
    labels: np.ndarray
    ids: np.ndarray
    columns: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        images = self.images.movedim(1, -1)[torch.from_numpy(rows)].movedim(-1, 1)
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, images=images, labels=self.labels[rows], ids=self.ids[rows], columns=columns)

    def sample(self, count: int | None) -> "Examples":
        """At most `count` of them, always the same ones, in their order."""
        if count is None or count >= len(self):
            return self
        return self[np.sort(np.random.default_rng(0).permutation(len(self))[:count])]

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(str(self.images.shape).encode())
        digest.update(self.images.movedim(1, -1).contiguous().numpy().data)
        digest.update("\0".join(self.labels.tolist()).encode())
        return digest.hexdigest()[:16]


def evaluation_part(parts: dict[str, Part]) -> Part:
    """The split of another data set that serves as a shift."""
    return next(parts[split] for split in ("test", UNSPLIT, "val", "train") if split in parts)


def usual_shape(part: Part) -> tuple[int, ...]:
    """The commonest size among images spread over the first chunks; in colour if any of them has colour."""
    sizes: Counter[tuple[int, ...]] = Counter()
    colour = False
    for chunk in islice(part.chunks(), 64):
        for image in chunk.images[:: max(1, min(part.size, 64 * len(chunk.ids)) // _IMAGES_LOOKED_AT)]:
            try:
                pixels = image if isinstance(image, Tensor) else to_tensor(open_image(image))
            except DataError:
                continue  # `collect` names the file
            sizes[tuple(pixels.shape[1:])] += 1
            colour = colour or (len(pixels) >= 3 and bool((pixels[:3] != pixels[:1]).any()))
    if not sizes:
        raise DataError(f"{part.origin} holds no readable image.")
    return (3 if colour else 1, *sizes.most_common(1)[0][0])


def collect(part: Part, shape: tuple[int, ...], names: list[str] | None = None) -> Examples:
    """Read a whole split. `names` stand for integer labels if the source names no classes itself."""
    if not part.size:
        raise DataError(f"{part.origin} is empty.")
    first = next(part.chunks()).images
    images = _allocate(part, shape, first.dtype if isinstance(first, Tensor) else torch.uint8)
    labels, ids, columns = [], list[str](), []
    for chunk in progress(part.chunks(), f"Reading {part.origin}"):
        decoded = decode(chunk, shape)
        for row, problem in decoded.problems.items():
            raise DataError(f"{part.origin}, image {chunk.ids[row]}: {problem}.")
        images[len(ids) : len(ids) + len(chunk.ids)] = decoded.inputs
        ids += chunk.ids
        unlabelled = np.full(len(chunk.ids), "")
        labels.append(unlabelled if chunk.labels is None else label_names(chunk.labels, part.names or names))
        columns.append(chunk.columns)
    shared = [name for name in columns[0] if all(name in chunk for chunk in columns)]
    joined = {name: np.concatenate([chunk[name] for chunk in columns]) for name in shared}
    return Examples(part.origin, images, np.concatenate(labels), np.array(ids), joined)


def _allocate(part: Part, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    needed = part.size * int(np.prod(shape)) * dtype.itemsize
    if needed > MAX_BYTES:
        raise DataError(
            f"{part.origin} would take {needed / 2**30:.0f} GiB at {shape[1]} × {shape[2]}; the limit is "
            f"{MAX_BYTES >> 30} GiB. Choose a smaller size, as in data.size=64."
        )
    return torch.empty(part.size, *shape[1:], shape[0], dtype=dtype).movedim(-1, 1)


def network_inputs(images: Tensor) -> Tensor:
    """Floats in [0, 1], in the memory format that the networks are fastest in."""
    return to_unit_range(images).contiguous(memory_format=torch.channels_last)
