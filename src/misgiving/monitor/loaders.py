"""Reads a user's data in batches, whether it is a loader, a data set, a list of batches or one batch."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, SubsetRandomSampler

from misgiving.errors import DataError
from misgiving.features.outputs import Outputs
from misgiving.inputs.batch_format import could_be_labels
from misgiving.inputs.samples import collate, is_sample, shapes_of
from misgiving.utils.console import progress

_BATCH_SIZE = 64
_MOST_WAITING = 1024  # samples that wait for others of their length
_BATCHES_LOOKED_AT = 4


class RawBatch(NamedTuple):
    """`rows` are the places of its inputs in their data set, where those are known."""

    content: Any
    rows: Sequence[int] | None = None


def _is_one_batch(data: Any) -> bool:
    if isinstance(data, tuple | list) and len(data) > 1:  # as in (images, labels)
        holds_inputs = isinstance(data[0], Outputs | Mapping) or getattr(data[0], "ndim", 0) > 1
        is_list_of_inputs = isinstance(data, tuple) and isinstance(data[0], list) and len(data[0]) > len(data)
        return (holds_inputs or is_list_of_inputs) and could_be_labels(data[-1])
    return isinstance(data, Outputs | Tensor | np.ndarray | Mapping) or getattr(data, "ndim", 0) > 1


def _innermost(dataset: Any, row: int = 0) -> tuple[Any, int]:
    while isinstance(dataset, Subset):
        dataset, row = dataset.dataset, int(dataset.indices[row]) if len(dataset) else 0
    return dataset, row


def _by_length(samples: Iterable[tuple[int, Any]]) -> Iterator[RawBatch]:
    """Batches of samples with equal shapes, so that nothing needs to be padded."""
    waiting, count = defaultdict[Any, list[tuple[int, Any]]](list), 0

    def batch(shapes: Any) -> RawBatch:
        rows, members = zip(*waiting.pop(shapes), strict=True)
        return RawBatch(collate(list(members)), rows)

    for row, sample in samples:
        waiting[shapes := shapes_of(sample)].append((row, sample))
        count += 1
        if len(waiting[shapes]) == _BATCH_SIZE or count > _MOST_WAITING:
            fullest = max(waiting, key=lambda key: len(waiting[key]))
            count -= len(waiting[fullest])
            yield batch(fullest)
    yield from map(batch, list(waiting))


def spread(count: int, most: int = _BATCH_SIZE) -> list[int]:
    """Places from all over, since data is often sorted by class."""
    return sorted(np.random.default_rng(0).choice(count, min(count, most), replace=False).tolist())


class Loader:
    """A DataLoader is read without its shuffling, so that ids mean something. `is_single` knows one input."""

    def __init__(self, data: Any, title: str, is_single: Callable[[Any], bool] = is_sample) -> None:
        self.title, self.is_single = title, is_single
        self.dataset = data.dataset if isinstance(data, DataLoader) else data
        self.data: Any = [data] if _is_one_batch(data) else data
        self.rows: Sequence[int] | None = None
        if isinstance(data, str | Path) or not (hasattr(self.data, "__iter__") or hasattr(self.data, "__getitem__")):
            raise DataError(f"The {title} must be a DataLoader, a data set or batches, not a {type(data).__name__}.")
        if isinstance(data, DataLoader):
            self.rows = self._sampled_rows(data)
        elif (
            hasattr(self.data, "__getitem__")
            and hasattr(self.data, "__len__")
            and not isinstance(data, IterableDataset)
        ):
            holds_samples = len(self.data) and (isinstance(data, Dataset) or is_single(self.data[0]))
            self.rows = range(len(self.data)) if holds_samples else None

    def _is_sample(self, item: Any) -> bool:
        if not isinstance(self.data, DataLoader):
            return self.is_single(item)
        return self.data.batch_sampler is None and is_sample(item)

    @staticmethod
    def _sampled_rows(loader: DataLoader) -> list[int] | None:
        if isinstance(loader.dataset, IterableDataset) or loader.batch_sampler is None:
            return None
        with torch.random.fork_rng([]):
            sampler = loader.sampler
            if not loader.batch_size:
                sampler = chain.from_iterable(loader.batch_sampler)
            rows = sampler.indices if isinstance(sampler, SubsetRandomSampler) else sampler
            return sorted({int(row) for row in rows})

    def _of_rows(self, rows: Sequence[int], workers: bool) -> Iterator[RawBatch]:
        if not isinstance(loader := self.data, DataLoader):
            return _by_length((row, self.data[row]) for row in rows)
        if loader.batch_size:
            groups = [rows[start : start + loader.batch_size] for start in range(0, len(rows), loader.batch_size)]
        else:  # its sampler may group inputs that can be collated, such as those of one length
            wanted = set(rows)
            groups = [kept for group in loader.batch_sampler or [] if (kept := [row for row in group if row in wanted])]
        ordered = DataLoader(
            loader.dataset,
            batch_sampler=groups,  # type: ignore[arg-type]
            num_workers=loader.num_workers if workers else 0,
            collate_fn=loader.collate_fn,
            worker_init_fn=loader.worker_init_fn,
            generator=torch.Generator(),
        )
        return map(RawBatch, ordered, groups, strict=True)

    def _batches(self) -> Iterator[RawBatch]:
        if self.rows is not None:
            yield from self._of_rows(self.rows, workers=True)
            return
        items = iter(self.data)
        for first in items:
            everything = chain([first], items)
            are_samples = self._is_sample(first)
            yield from _by_length(enumerate(everything)) if are_samples else map(RawBatch, everything)

    def __iter__(self) -> Iterator[RawBatch]:
        if self.rows is not None and not isinstance(self.data, DataLoader):
            total: int | None = -(-len(self.rows) // _BATCH_SIZE)
        else:
            total = len(self.data) if self.rows is not None or isinstance(self.data, Sequence) else None
        return progress(self._batches(), f"Reading the {self.title}", total)

    def preview(self, times: int = 1) -> list[Any]:
        """A few batches. They are read again later, even from a generator."""
        if self.rows is not None:
            batches = self._of_rows(
                [self.rows[place] for place in spread(len(self.rows), times * _BATCH_SIZE)], workers=False
            )
            found = [batch.content for batch in batches]
        elif isinstance(self.data, Sequence):
            found = [self.data[place] for place in spread(len(self.data), times * _BATCHES_LOOKED_AT)]
        else:
            items = iter(self.data)
            found = list(islice(items, 1))
            are_samples = bool(found) and self._is_sample(found[0])
            found += islice(items, times * (_BATCH_SIZE if are_samples else 1))
            self.data = chain(found, items) if items is self.data else self.data
            found = [batch.content for batch in _by_length(enumerate(found))] if are_samples else found
        if not found:
            raise DataError(f"The {self.title} is empty.")
        return found

    @property
    def class_names(self) -> list[str] | None:
        """What the labels stand for, as torchvision's and Hugging Face's data sets say it."""
        dataset = _innermost(self.dataset)[0]
        features = getattr(dataset, "features", None)
        named = (
            [column.names for column in features.values() if hasattr(column, "names")]
            if isinstance(features, Mapping)
            else []
        )
        names = named[0] if len(named) == 1 else getattr(dataset, "classes", None)
        return [str(name) for name in names] if isinstance(names, list | tuple | np.ndarray) else None

    def id_of(self, row: int) -> str:
        dataset, row = _innermost(self.dataset, row)
        if hasattr(dataset, "imgs") and hasattr(dataset, "root"):  # torchvision's ImageFolder
            return Path(dataset.imgs[row][0]).relative_to(dataset.root).as_posix()
        return str(row)

    def identity_of(self, row: int) -> Hashable:
        """Equal for one example in two loaders, whatever augmentation does to it."""
        dataset, row = _innermost(self.dataset, row)
        return str(dataset.imgs[row][0]) if hasattr(dataset, "imgs") else (id(dataset), row)

    def ids(self, batch: RawBatch, given: Any, start: int, count: int) -> list[str]:
        """Those that the batch has; else file names or rows of the data set; else places from `start` on."""
        are_ids = given is not None and could_be_labels(given) and np.shape(given) == (count,)
        if are_ids and not (isinstance(given, Tensor) and given.is_floating_point()):
            return [str(name) for name in (given.tolist() if hasattr(given, "tolist") else given)]
        if batch.rows is not None and len(batch.rows) == count:
            return [self.id_of(row) for row in batch.rows]
        return [str(place) for place in range(start, start + count)]
