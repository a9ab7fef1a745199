"""Batches of examples. Of several processes, each gets its share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from misgiving.data.examples import Examples
from misgiving.data.labels import class_numbers
from misgiving.utils.batches import inputs_at_once

if TYPE_CHECKING:
    from misgiving.inputs.augmentation import Augmentation


class Share(NamedTuple):
    """Process `rank` of so many `processes`."""

    rank: int = 0
    processes: int = 1

    def of[T](self, batches: Sequence[T]) -> Sequence[T]:
        """Each batch goes to one process. With too few to go round, all get all: Lightning would skip an idle one."""
        return batches[self.rank :: self.processes] if len(batches) >= self.processes else batches


WHOLE = Share()


def steps_in_an_epoch(examples: int, batch_size: int) -> int:
    return max(1, examples // batch_size)


class OrderedBatches:
    """(inputs, class numbers, ids) in the set's own order."""

    def __init__(self, examples: Examples, classes: list[str], share: Share = WHOLE) -> None:
        self.examples, self.labels = examples, torch.from_numpy(class_numbers(examples.labels, classes))
        self.slices = share.of(slices(examples))

    def __len__(self) -> int:
        return len(self.slices)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor, np.ndarray]]:
        for rows in self.slices:
            yield self.examples.for_network(rows), self.labels[rows], self.examples.ids[rows]


def slices(examples: Examples) -> list[slice]:
    """The batches in which a set is evaluated."""
    size = inputs_at_once(examples.shape)
    return [slice(start, start + size) for start in range(0, len(examples), size)]


@dataclass
class TrainingBatches:
    """Shuffled and augmented. `epoch_seed()` decides the whole epoch, so a resumed run sees the same batches.

    Processes divide each batch among them, so the recipe means the same for any number of them.
    """

    examples: Examples
    labels: Tensor
    batch_size: int
    augmentation: Augmentation
    epoch_seed: Callable[[], int]
    share: Share = WHOLE

    def __len__(self) -> int:
        return steps_in_an_epoch(len(self.examples), self.batch_size)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        seed, kind = self.epoch_seed(), self.examples.kind
        order = np.random.default_rng(seed).permutation(len(self.examples))[: len(self) * self.batch_size]
        generator = torch.Generator().manual_seed(seed + self.share.rank)
        for rows in order.reshape(len(self), -1)[:, self.share.rank :: self.share.processes]:
            augmented = kind.augment(self.examples.read(rows), self.augmentation, generator)
            yield kind.for_network(augmented), self.labels[torch.from_numpy(rows)]
