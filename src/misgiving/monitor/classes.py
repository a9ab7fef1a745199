"""The names of a model's classes, and a user's labels as their numbers."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from misgiving.data.labels import find_classes
from misgiving.errors import ConfigError, DataError
from misgiving.inputs.batch_format import as_column, could_be_labels
from misgiving.utils.console import listing

Classes = Sequence[str] | Mapping[int, str] | Mapping[str, int]


def listed(classes: Classes) -> list[str]:
    """From a list, or from a dict in either direction, as `id2label` and `label2id` are."""
    if isinstance(classes, str | set | int):
        raise ConfigError(f"classes must list the names in the order of the model's outputs, not be {classes!r}.")
    if not isinstance(classes, Mapping):
        return [str(name) for name in classes]
    numbers = {str(number) for number in range(len(classes))}
    pairs = [(str(key), str(value)) for key, value in classes.items()]
    options = [dict(pairs), {value: key for key, value in pairs}]
    if not any(isinstance(value, str) for value in classes.values()):
        options.reverse()
    for by_number in options:
        if by_number.keys() == numbers:
            return [by_number[str(number)] for number in range(len(classes))]
    raise ConfigError(f"A dict of classes must pair each name with one of the numbers 0 to {len(classes) - 1}.")


def declared_by(model: nn.Module | None) -> list[str] | None:
    """A Hugging Face model's own names, unless they are its placeholders."""
    names = getattr(getattr(model, "config", None), "id2label", None)
    if not isinstance(names, Mapping) or all(re.fullmatch(r"LABEL_\d+", str(name)) for name in names.values()):
        return None
    return listed(names)


def check_labels(labels: Tensor, classes: int) -> None:
    if len(labels) and not 0 <= labels.min() <= labels.max() < classes:
        raise DataError(
            f"Labels run from {labels.min()} to {labels.max()}, but the model has classes 0 to {classes - 1}."
        )


def class_numbers(labels: Any, count: int, classes: list[str] | None, data_names: list[str] | None = None) -> Tensor:
    """From numbers, one-hot rows or names. A data set may number the same `classes` otherwise, by `data_names`."""
    if not could_be_labels(labels) or len(labels) != count:
        shape = tuple(getattr(labels, "shape", ())) or type(labels).__name__
        raise DataError(f"Labels must be one class number or name for each of {count} inputs, but these are {shape}.")
    column = as_column(labels)
    if isinstance(column, list):
        return _numbers_of(column, classes)
    numbers = (column.long().argmax(1) if column.numel() > count else column.flatten()).cpu().long()
    if classes and data_names and data_names != classes and set(data_names) <= set(classes):
        check_labels(numbers, len(data_names))
        return _numbers_of(data_names, classes)[numbers]
    return numbers


def _numbers_of(names: list[str], classes: list[str] | None) -> Tensor:
    if classes is None:
        if all(str(name).isdecimal() for name in names):
            return torch.tensor([int(name) for name in names])
        raise DataError(
            f"The labels are names such as {names[0]!r}, but the model's outputs have none. List the names in the "
            "order of those outputs, as in classes=['cat', 'dog']."
        )
    found = find_classes([str(name) for name in names], classes)
    if None in found:
        raise DataError(f"The label {names[found.index(None)]!r} is none of the classes: {listing(classes)}.")
    number: dict[str | None, int] = {name: place for place, name in enumerate(classes)}
    if twice := {name for place, name in enumerate(classes) if number[name] != place}.intersection(found):
        raise DataError(f"Several of the model's classes are named {min(twice)!r}, so give the labels as numbers.")
    return torch.tensor([number[name] for name in found])
