"""Single examples, as a data set gives them, and how they become batches."""

from collections.abc import Iterator, Mapping
from numbers import Number
from typing import Any

import numpy as np
from torch import Tensor

from misgiving.errors import DataError
from misgiving.inputs.batch_format import LABEL_KEYS, as_record
from misgiving.utils.batches import as_tensor


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | Number) or getattr(value, "ndim", None) == 0


def _is_array(value: Any) -> bool:
    is_list_of_numbers = isinstance(value, list) and all(isinstance(item, Number) or _is_array(item) for item in value)
    return isinstance(value, Tensor | np.ndarray) or (
        is_list_of_numbers and not isinstance(value[0] if value else 0, Tensor | np.ndarray)
    )


def _leaves(sample: Any) -> Iterator[Any]:
    sample = as_record(sample)
    if isinstance(sample, Mapping | tuple | list) and not _is_array(sample):
        for item in sample.values() if isinstance(sample, Mapping) else sample:
            yield from _leaves(item)
    else:
        yield sample


def is_sample(item: Any) -> bool:
    """Whether it is one example and not a batch, as far as its label shows."""
    item = as_record(item)
    if isinstance(item, Mapping):
        marks = [value for key, value in item.items() if key in LABEL_KEYS] or list(item.values())
    elif isinstance(item, tuple | list) and not all(isinstance(text, str) for text in item):
        marks = [*item[:2], item[-1]]
    else:
        marks = [item[0] if isinstance(item, tuple) and len(item) == 2 else item]
    return any(map(_is_scalar, marks))


def shapes_of(sample: Any) -> tuple[tuple[int, ...], ...]:
    """Samples that agree in these can be stacked without padding."""
    return tuple(tuple(np.shape(leaf)) for leaf in _leaves(sample) if _is_array(leaf))


def collate(samples: list[Any]) -> Any:
    """torch's own would turn a list of token numbers into a list of tensors, and fails on what the model ignores."""
    samples = [as_record(sample) for sample in samples]
    first = samples[0]
    if isinstance(first, Mapping):
        return {key: collate([sample[key] for sample in samples]) for key in first}
    if _is_array(first) and len({tuple(np.shape(sample)) for sample in samples}) > 1:
        raise DataError("The inputs differ in length: pad them into one batch, as for the model itself.")
    if _is_array(first) or isinstance(first, Number):
        return as_tensor(samples)
    return (
        tuple(collate(list(items)) for items in zip(*samples, strict=False))
        if isinstance(first, tuple | list)
        else samples
    )
