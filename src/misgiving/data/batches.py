"""Batches cut from images in memory, with no Python work for each sample."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from misgiving.data.examples import Examples, network_inputs
from misgiving.data.labels import class_numbers
from misgiving.preprocessing import inputs_at_once, to_unit_range

_BATCHES_AT_ONCE = 16


def crop_and_flip(images: Tensor, shift: int, flip: bool, generator: torch.Generator) -> Tensor:
    """Move each N×H×W×C image by up to `shift` pixels over black, and mirror half of them if `flip`."""
    count, height, width, _ = images.shape
    padded = F.pad(images, (0, 0, shift, shift, shift, shift))
    top, left = torch.randint(2 * shift + 1, (2, count), generator=generator)
    images = padded.unfold(1, height, 1).unfold(2, width, 1)[torch.arange(count), top, left].movedim(1, -1)
    if flip:
        mirrored = torch.rand(count, generator=generator) < 0.5
        images[mirrored] = images[mirrored].flip(2)
    return images


def erase(images: Tensor, side: float, generator: torch.Generator) -> Tensor:
    """Grey out a box, of the share `side` of each side, in N×H×W×C floats. It may lie partly outside."""
    centres = torch.rand(2, len(images), 1, generator=generator)
    rows, columns = (
        (torch.linspace(0, 1, n) - c).abs() < side / 2 for n, c in zip(images.shape[1:3], centres, strict=True)
    )
    return images.masked_fill((rows.unsqueeze(2) & columns.unsqueeze(1)).unsqueeze(3), 0.5)


@dataclass(frozen=True)
class Augmentation:
    shift: int = 0
    flip: bool = False
    erase: float = 0.0

    def __call__(self, images: Tensor, generator: torch.Generator) -> Tensor:
        if self.shift or self.flip:
            images = crop_and_flip(images, self.shift, self.flip, generator)
        return erase(to_unit_range(images), self.erase, generator) if self.erase else images


class OrderedBatches:
    """(inputs, class numbers, ids) in the set's own order."""

    def __init__(self, examples: Examples, classes: list[str]) -> None:
        size = inputs_at_once(examples.images.shape[1:])
        labels = torch.from_numpy(class_numbers(examples.labels, classes))
        ids = np.split(examples.ids, range(size, len(examples), size))
        self.batches = list(zip(examples.images.split(size), labels.split(size), ids, strict=True))

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor, np.ndarray]]:
        return ((network_inputs(images), labels, ids) for images, labels, ids in self.batches)


@dataclass
class TrainingBatches:
    """Shuffled and augmented. `epoch_seed()` decides the whole epoch, so a resumed run sees the same batches."""

    images: Tensor
    labels: Tensor
    batch_size: int
    augment: Augmentation
    epoch_seed: Callable[[], int]

    def __len__(self) -> int:
        return max(1, len(self.images) // self.batch_size)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        generator = torch.Generator().manual_seed(self.epoch_seed())
        order = torch.randperm(len(self.images), generator=generator)[: len(self) * self.batch_size]
        for rows in order.split(self.batch_size * _BATCHES_AT_ONCE):
            images = self.augment(self.images.movedim(1, -1).index_select(0, rows), generator)
            inputs = network_inputs(images.movedim(-1, 1))
            yield from zip(inputs.split(self.batch_size), self.labels[rows].split(self.batch_size), strict=True)
