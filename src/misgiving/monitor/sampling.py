"""Draws the class-balanced reference sample from a training set of any size, in bounded memory."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from misgiving.errors import ConfigError, DataError
from misgiving.monitor.loaders import LoaderBatch
from misgiving.outputs import Outputs

_LEAST_PER_CLASS = 20
_CORESET_SHARE, _CORESET_LEAST_PER_CLASS = 0.02, 50


def check_labels(labels: Tensor, classes: int) -> None:
    if len(labels) and not 0 <= labels.min() <= labels.max() < classes:
        raise DataError(
            f"Labels run from {labels.min()} to {labels.max()}, but the model has classes 0 to {classes - 1}."
        )


def _first_of_each_class(labels: Tensor, count: int) -> Tensor:
    """The rows, in order, that are among the first `count` of their class."""
    sorted_labels, order = labels.sort(stable=True)
    return order[torch.arange(len(labels)) - torch.searchsorted(sorted_labels, sorted_labels) < count].sort().values


@dataclass(frozen=True)
class Sample:
    """Each training input gets a random key, and each class keeps its smallest keys, in their order."""

    outputs: Outputs
    labels: Tensor
    ids: list[str]
    keys: Tensor

    @classmethod
    def best_of(cls, samples: list["Sample"], per_class: int) -> "Sample":
        keys, labels = torch.cat([s.keys for s in samples]), torch.cat([s.labels for s in samples])
        order = keys.argsort()
        rows = order[_first_of_each_class(labels[order], per_class)]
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
            return _first_of_each_class(
                self.labels, max(_CORESET_LEAST_PER_CLASS, round(_CORESET_SHARE * seen / classes))
            )
        if not size > 0:
            raise ConfigError(f"coreset must be a share of the training set or a count, not {size}.")
        per_class = max(2, round((size * seen if size <= 1 else size) / classes))
        if len(self.labels) < seen and per_class > self.labels.bincount().max():
            raise ConfigError(f"A coreset of {per_class * classes} needs references={per_class * classes} or more.")
        return _first_of_each_class(self.labels, per_class)


def draw_sample(
    batches: Iterable[LoaderBatch], run: Callable[[Tensor | Outputs], Outputs], size: int
) -> tuple[Sample, int]:
    """About `size` inputs, and the number seen. Only inputs that can still get in pass through the model."""
    generator, pieces, seen, waiting = np.random.default_rng(0), list[Sample](), 0, 0
    worst: Tensor | None = None
    for batch in batches:
        if batch.labels is None:
            raise DataError("The training data must have labels: batches of (inputs, labels).")
        if worst is None:
            worst = torch.ones(run(batch.inputs[:1]).logits.shape[1], dtype=torch.float64)
            per_class = max(_LEAST_PER_CLASS, math.ceil(size / len(worst)))
        check_labels(batch.labels, len(worst))
        keys, seen = torch.from_numpy(generator.random(len(batch.labels))), seen + len(batch.labels)
        if len(rows := (keys < worst[batch.labels]).nonzero()[:, 0]):
            outputs, ids = run(batch.inputs[rows]), [batch.ids[row] for row in rows.tolist()]
            pieces.append(Sample(outputs, batch.labels[rows], ids, keys[rows]))
            waiting += len(rows)
        if 2 * waiting > per_class * len(worst):
            pieces, waiting = [Sample.best_of(pieces, per_class)], 0
            worst = pieces[0].worst_keys(len(worst), per_class)
    if not pieces:
        raise DataError("The training data is empty.")
    return Sample.best_of(pieces, per_class), seen
