"""Checks that validation data is what it seems: unseen, unaugmented, and labelled as the model numbers its classes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from xxhash import xxh3_64

from misgiving.errors import DataError
from misgiving.features.outputs import Outputs
from misgiving.features.padding import Padding
from misgiving.inputs.batch_format import BatchFormat
from misgiving.monitor.loaders import Loader
from misgiving.monitor.sampling import LabelledBatch
from misgiving.utils.batches import Inputs, columns_of
from misgiving.utils.console import listing
from misgiving.utils.tensors import tensors_in

_MOST_SHARED = 0.2
_SIGNIFICANCE = 1e-3
_LEAST_GAIN = 0.25  # of what is left to gain: an untrained network also follows the classes a little
_NAMED = 5


def _digests(inputs: Inputs | Outputs, padding: Padding | None) -> list[int]:
    """One for each input, whatever its batch was padded to."""
    columns = [inputs.embedding] if isinstance(inputs, Outputs) else list(columns_of(inputs).values())
    mask = None if isinstance(inputs, Outputs) or padding is None else padding.mask(inputs)
    digests = [xxh3_64() for _ in range(len(columns[0]))]
    for column in columns:
        if isinstance(column, list):
            rows: Iterable = (text.encode(errors="replace") for text in column)
        elif padding and mask is not None and column.shape[padding.axis : padding.axis + 1] == mask.shape[1:]:
            rows = map(
                np.compress,
                mask.cpu().numpy(),
                _as_numbers(column.movedim(padding.axis, 1)),
                [0] * len(mask),
                strict=True,
            )
        else:
            rows = _as_numbers(column).reshape(len(column), -1)
        for digest, row in zip(digests, rows, strict=True):
            digest.update(row)
    return [digest.intdigest() for digest in digests]


def _as_numbers(x: Tensor) -> np.ndarray:
    return (x.cpu().float() if x.is_floating_point() else x.cpu()).contiguous().numpy()


@dataclass
class SharedInputs:
    """Remembers the training inputs as they go by, and keeps them out of the validation data."""

    train: Loader
    val: Loader
    padding: Padding | None
    left_out: list[str] = field(default_factory=list)
    _seen: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        trained_on = set(map(self.train.identity_of, self.train.rows or []))
        self._known = {row for row in self.val.rows or [] if self.val.identity_of(row) in trained_on}
        self._refuse_too_many(len(self._known), len(self.val.rows or []))

    def remembered(self, batches: Iterable[LabelledBatch]) -> Iterator[LabelledBatch]:
        for batch in batches:
            self._seen.update(_digests(batch.inputs, self.padding))
            yield batch

    def unseen(self, batches: Iterable[LabelledBatch]) -> Iterator[LabelledBatch]:
        count, known_ids = 0, set(map(self.val.id_of, self._known))
        for batch in batches:
            digests = _digests(batch.inputs, self.padding)
            shared = [
                digest in self._seen or name in known_ids for digest, name in zip(digests, batch.ids, strict=True)
            ]
            self.left_out += [name for name, is_shared in zip(batch.ids, shared, strict=True) if is_shared]
            count += len(shared)
            if not all(shared):
                yield (
                    batch.subset([row for row, is_shared in enumerate(shared) if not is_shared])
                    if any(shared)
                    else batch
                )
        self._refuse_too_many(len(self.left_out), count)

    @property
    def notes(self) -> list[str]:
        names = listing(self.left_out, _NAMED)
        return [f"Left out of validation, as also in the training data: {len(self.left_out):,} ({names})."] * bool(
            names
        )

    @staticmethod
    def _refuse_too_many(shared: int, count: int) -> None:
        if shared > _MOST_SHARED * count:
            raise DataError(
                f"{shared:,} of the {count:,} validation inputs are also in the training data. Thresholds need data "
                "that the model has not seen: give a split that it was not trained on."
            )


def refuse_augmentation(loader: Loader, batch_format: BatchFormat) -> None:
    """Only data that can be read by row shows it; other data may just come in another order."""
    if loader.rows is None:
        return
    first, second = (
        list(
            tensors_in(
                dict(parts) if hasattr(parts, "keys") else parts
                for parts in (batch_format.split(batch).inputs for batch in loader.preview())
            )
        )
        for _ in range(2)
    )
    for one, other in zip(first, second, strict=False):
        if one.shape != other.shape or not torch.equal(one.nan_to_num(), other.nan_to_num()):
            raise DataError(
                f"The {loader.title} gives other values each time it is read, so it has random augmentation. "
                "Thresholds need inputs as they will be in use: give it the transform that you use for testing."
            )


def refuse_other_classes(labels: Tensor, prediction: Tensor, classes: int) -> None:
    """A backbone without its head, or with the head of another task, returns rows of numbers too."""
    present = labels.unique()
    if classes > 2 * len(present) and torch.isin(prediction, present).float().mean() < 0.5:
        raise DataError(
            f"The model has {classes:,} outputs and the training labels {len(present):,} classes, and it mostly "
            "predicts others than those. It needs a classification head that was trained on these labels."
        )


def refuse_misnumbered(labels: Tensor, prediction: Tensor, classes: list[str], title: str) -> None:
    """Each half of the data is renumbered by the best matching for the other half, so chance alone gains nothing."""
    from scipy.stats import binomtest  # slow to import, and scoring does not need it

    y, predicted = labels.numpy(), prediction.numpy()
    half = np.random.default_rng(0).permutation(len(y)) % 2 == 0
    renumbered = y.copy()
    for side in (half, ~half):
        renumbered[side] = _best_numbering(y[~side], predicted[~side], len(classes))[y[side]]
    moved = renumbered != y
    if not moved.any():
        return
    right = (renumbered == predicted)[moved]
    # A model that always says one class fits any numbering that calls the commonest label so.
    for rival in ((y == predicted)[moved], y[moved] == np.bincount(y[moved]).argmax()):
        wins, losses = int((right & ~rival).sum()), int((~right & rival).sum())
        if wins - losses <= _LEAST_GAIN * (~rival).sum():
            return
        if binomtest(wins, wins + losses, alternative="greater").pvalue > _SIGNIFICANCE:
            return
    best = _best_numbering(y, predicted, len(classes))
    commonest = np.unique(y[best[y] != y])
    changes = listing([f"{classes[label]} → {classes[best[label]]}" for label in commonest], _NAMED)
    raise DataError(
        f"The labels of the {title} are not numbered as the model's classes are. Its accuracy is "
        f"{(y == predicted).mean():.0%} with them, and {(best[y] == predicted).mean():.0%} with {changes}. Number them "
        "as in its training, or give the labels as names and classes=[...] in the order of its outputs."
    )


def _best_numbering(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    from scipy.optimize import linear_sum_assignment

    (present, rows), used = np.unique(labels, return_inverse=True), np.union1d(labels, predicted)
    counts = 0.5 * (present[:, None] == used)  # a tie leaves a label as it is
    np.add.at(counts, (rows, used.searchsorted(predicted)), 1)
    numbering = np.arange(classes)
    numbering[present] = used[linear_sum_assignment(counts, maximize=True)[1]]
    return numbering
