"""Reads the batches of a user's loader."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, Subset, SubsetRandomSampler

from misgiving.errors import DataError
from misgiving.outputs import Outputs, as_tensor


@dataclass(frozen=True)
class LoaderBatch:
    inputs: Tensor | Outputs
    labels: Tensor | None
    ids: Sequence[str]


def _in_order(loader: Iterable[Any]) -> tuple[Iterable[Any], Sequence[int] | None]:
    """A DataLoader without its shuffling, so that ids mean something; and the data set's rows that it yields."""
    if not isinstance(loader, DataLoader) or isinstance(loader.dataset, IterableDataset) or not loader.batch_size:
        return loader, None
    sampler = loader.sampler
    with torch.random.fork_rng([]):
        rows = sorted({int(row) for row in (sampler.indices if isinstance(sampler, SubsetRandomSampler) else sampler)})
    options = {"num_workers": loader.num_workers, "collate_fn": loader.collate_fn}
    return DataLoader(loader.dataset, loader.batch_size, sampler=rows, **options), rows  # type: ignore[arg-type]


def _name_of(dataset: Any, row: int) -> str:
    while isinstance(dataset, Subset):
        dataset, row = dataset.dataset, int(dataset.indices[row])
    if hasattr(dataset, "imgs") and hasattr(dataset, "root"):  # torchvision's ImageFolder
        return Path(dataset.imgs[row][0]).relative_to(dataset.root).as_posix()
    return str(row)


def class_names(loader: Any) -> list[str] | None:
    dataset = getattr(loader, "dataset", None)
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    return getattr(dataset, "classes", None)


def batches(loader: Iterable[Any]) -> Iterator[LoaderBatch]:
    """A batch is `inputs`, `(inputs, labels)` or `(inputs, labels, ids)`."""
    ordered, rows = _in_order(loader)
    start = 0
    for item in ordered:
        inputs, labels, ids = (*item, None, None)[:3] if isinstance(item, tuple | list) else (item, None, None)
        if not isinstance(inputs, Outputs | Tensor | np.ndarray):
            raise DataError(f"A batch must be inputs or (inputs, labels) as tensors, not a {type(inputs).__name__}.")
        places, start = range(start, start + len(inputs)), start + len(inputs)
        if isinstance(ids, Tensor):
            ids = None if ids.is_floating_point() or ids.dim() != 1 else ids.tolist()
        if ids is None:
            ids = places if rows is None else [_name_of(getattr(loader, "dataset", None), rows[i]) for i in places]
        inputs = inputs if isinstance(inputs, Outputs) else as_tensor(inputs)
        yield LoaderBatch(
            inputs, None if labels is None else _class_numbers(labels, len(inputs)), [str(i) for i in ids]
        )


def _class_numbers(labels: Any, count: int) -> Tensor:
    try:
        values = as_tensor(labels).cpu()
    except (TypeError, ValueError) as error:
        raise DataError("Labels must be class numbers; give their names as classes=[...].") from error
    if values.numel() != count or (values != values.long()).any():
        raise DataError(f"Labels must be one class number for each of {count} inputs, not shape {tuple(values.shape)}.")
    return values.flatten().long()
