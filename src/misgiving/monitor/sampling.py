"""Draws samples from data of any size, in bounded memory."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from misgiving.errors import ConfigError, DataError
from misgiving.features.outputs import Outputs
from misgiving.features.reference import first_of_each_class
from misgiving.monitor.classes import check_labels
from misgiving.utils.batches import Inputs, take

_LEAST_PER_CLASS = 20
_CORESET_SHARE, _CORESET_LEAST_PER_CLASS = 0.02, 50
_MOST_KEPT, _MOST_VALUES_KEPT = 1000, 1 << 23  # large inputs mean a costly model


@dataclass(frozen=True)
class LabelledBatch:
    inputs: Inputs | Outputs
    labels: Tensor | None
    ids: Sequence[str]

    def subset(self, rows: list[int]) -> LabelledBatch:
        inputs = self.inputs[rows] if isinstance(self.inputs, Outputs) else take(self.inputs, rows)
        return LabelledBatch(inputs, None if self.labels is None else self.labels[rows], [self.ids[i] for i in rows])


class Reservoir:
    """A random sample of the images or signals that go by, with their row numbers."""

    def __init__(self) -> None:
        self.generator = torch.Generator().manual_seed(0)
        self.kept: list[tuple[Tensor, Tensor]] = []
        self.seen = 0

    def add(self, inputs: Tensor, rows: Tensor) -> None:
        if self.kept and inputs.shape[1:] != self.kept[0][0].shape:
            return
        capacity = max(2, min(_MOST_KEPT, _MOST_VALUES_KEPT // inputs.shape[1:].numel()))
        for x, row in zip(inputs, rows, strict=True):
            self.seen += 1
            if len(self.kept) < capacity:
                self.kept.append((x.cpu().clone(), row))
            elif (place := int(torch.randint(self.seen, (), generator=self.generator))) < capacity:
                self.kept[place] = x.cpu().clone(), row

    def stacked(self) -> tuple[Tensor, Tensor]:
        inputs, rows = zip(*self.kept, strict=True)
        return torch.stack(inputs), torch.stack(rows)


@dataclass(frozen=True)
class Sample:
    """Each training input gets a random key, and each class keeps its smallest keys, in their order."""

    outputs: Outputs
    labels: Tensor
    ids: list[str]
    keys: Tensor

    @classmethod
    def best_of(cls, samples: list[Sample], per_class: int) -> Sample:
        keys, labels = torch.cat([s.keys for s in samples]), torch.cat([s.labels for s in samples])
        order = keys.argsort()
        rows = order[first_of_each_class(labels[order], per_class)]
        ids = [name for sample in samples for name in sample.ids]
        outputs = Outputs.join([sample.outputs for sample in samples])
        return cls(outputs[rows], labels[rows], [ids[row] for row in rows.tolist()], keys[rows])

    def worst_keys(self, classes: int, per_class: int) -> Tensor:
        """The key that a new input must beat, for each class."""
        worst = torch.zeros(classes, dtype=self.keys.dtype).scatter_reduce(0, self.labels, self.keys, "amax")
        return worst.where(self.labels.bincount(minlength=classes) >= per_class, 1.0)

    def coreset(self, size: float | None, seen: int) -> Tensor:
        """Rows for a coreset of `size`: a count, a share of the `seen` training inputs, or None for the default."""
        classes = len(self.labels.unique())
        if size is None:
            return first_of_each_class(
                self.labels, max(_CORESET_LEAST_PER_CLASS, round(_CORESET_SHARE * seen / classes))
            )
        if not size > 0:
            raise ConfigError(f"coreset must be a share of the training set or a count, not {size}.")
        per_class = max(2, round((size * seen if size <= 1 else size) / classes))
        if len(self.labels) < seen and per_class > self.labels.bincount().max():
            raise ConfigError(f"A coreset of {per_class * classes} needs references={per_class * classes} or more.")
        return first_of_each_class(self.labels, per_class)


def draw_sample(
    batches: Iterable[LabelledBatch], run: Callable[[Inputs | Outputs], Outputs], size: int
) -> tuple[Sample, int]:
    """About `size` inputs, balanced by class, and the number seen. Only those that can still get in are run."""
    generator, pieces, seen, waiting = np.random.default_rng(0), list[Sample](), 0, 0
    worst: Tensor | None = None
    for batch in batches:
        if batch.labels is None:
            raise DataError("The training data must have labels: batches of (inputs, labels).")
        if worst is None:
            worst = torch.ones(run(batch.subset([0]).inputs).logits.shape[1], dtype=torch.float64)
            per_class = max(_LEAST_PER_CLASS, math.ceil(size / len(worst)))
        check_labels(batch.labels, len(worst))
        keys, seen = torch.from_numpy(generator.random(len(batch.labels))), seen + len(batch.labels)
        if len(rows := (keys < worst[batch.labels]).nonzero()[:, 0]):
            chosen = batch if len(rows) == len(keys) else batch.subset(rows.tolist())
            pieces.append(Sample(run(chosen.inputs), batch.labels[rows], list(chosen.ids), keys[rows]))
            waiting += len(rows)
        if 2 * waiting > per_class * len(worst):
            pieces, waiting = [Sample.best_of(pieces, per_class)], 0
            worst = pieces[0].worst_keys(len(worst), per_class)
    if not pieces:
        raise DataError("The training data is empty.")
    return Sample.best_of(pieces, per_class), seen
