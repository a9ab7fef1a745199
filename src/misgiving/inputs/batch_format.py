"""Which parts of a loader's batch are the model's inputs, the labels and the ids."""

import inspect
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, is_dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from torch import Tensor, nn

from misgiving.errors import DataError
from misgiving.utils.batches import Column, Inputs, as_tensor, columns_of

LABEL_KEYS = ("labels", "label", "label_ids", "target", "targets", "y", "class")
_ID_KEYS = ("id", "ids", "idx", "index", "path", "file_name", "filename")


class Parts(NamedTuple):
    """As the loader gave them."""

    inputs: Any
    labels: Any
    ids: Any


def as_record(batch: Any) -> Any:
    """A dataclass of the user's counts as a dict."""
    return vars(batch) if is_dataclass(batch) and not hasattr(batch, "logits") else batch


def is_text(values: Any) -> bool:
    return (
        not isinstance(values, Tensor | Mapping)
        and getattr(values, "ndim", 1) == 1  # a data frame yields the names of its columns
        and hasattr(values, "__iter__")
        and isinstance(next(iter(values), 0), str)
    )


def as_column(values: Any) -> Column:
    if not isinstance(values, Tensor) and getattr(values, "shape", ())[1:] == (1,):
        lone = np.asarray(values)[:, 0]
        values = lone if is_text(lone) else values
    if is_text(values):
        return [values] if isinstance(values, str) else list(values)
    return as_tensor(values)


@dataclass(frozen=True)
class BatchFormat:
    """`inputs_at` are places in a tuple of `length` items; a batch that is a dict has none.

    The model takes `count` columns. Those of a dict, or those that go by keyword, have `names`. They become the
    arguments of the call if they are "unpacked"; else the model gets them "together", or its "lone" one by itself.
    `renamed` pairs a key of the batch with the argument that it stands for.
    """

    inputs_at: tuple[int, ...] = (0,)
    labels_at: int | str | None = 1
    ids_at: int | None = 2
    length: int = 2
    count: int = 1
    names: tuple[str, ...] = ()
    optional_names: tuple[str, ...] = ()
    passed: Literal["lone", "unpacked", "together"] = "lone"
    renamed: tuple[tuple[str, str], ...] = ()

    def split(self, batch: Any) -> Parts:
        batch = as_record(batch)
        if isinstance(batch, Mapping):
            used = {*self.names, *dict(self.renamed)}
            labels, ids = (
                next((batch[key] for key in keys if key in batch and key not in used), None)
                for keys in ((self.labels_at, *LABEL_KEYS), _ID_KEYS)
            )
            return Parts(batch, labels, ids)
        if not isinstance(batch, tuple | list) or is_text(batch):
            return Parts(batch, None, None)
        is_nested = len(self.inputs_at) == 1 and self.count > 1
        if len(batch) == len(self.inputs_at) or (is_nested and not isinstance(batch[0], tuple | list | Mapping)):
            return Parts(batch[0] if len(batch) == 1 else tuple(batch), None, None)
        if len(batch) <= max(self.inputs_at, default=len(batch)):
            raise DataError(f"A batch must have {self.length} items, as the training batches had, not {len(batch)}.")
        items: dict[Any, Any] = dict(enumerate(batch))
        inputs = tuple(items[place] for place in self.inputs_at)
        if _is_mask(labels := items.get(self.labels_at), inputs[0]) and not could_be_labels(labels):
            raise DataError("The batch has a mask in place of its labels. Fit the monitor on batches with that mask.")
        return Parts(inputs[0] if len(inputs) == 1 else inputs, items.get(self.labels_at), items.get(self.ids_at))

    def inputs(self, given: Any) -> Inputs:
        """What the model is called with, from the inputs that `split` gave."""
        given = as_record(given)
        if isinstance(given, Mapping):
            given = {name: given[key] for key, name in self.renamed if key in given} | dict(given)
            if missing := [name for name in self.names if name not in given] or ["a tensor"] * (not self.names):
                raise DataError(f"The model needs {' and '.join(missing)}, but the batch is a dict of {[*given]}.")
            inputs: Any = {
                name: as_column(given[name]) for name in (*self.names, *self.optional_names) if name in given
            }
            inputs = inputs[self.names[0]] if self.passed == "lone" else inputs
        elif self.count > 1 and not (isinstance(given, tuple | list) and len(given) == self.count):
            raise DataError(f"The model takes {self.count} inputs {list(self.names) or ''}, as the loaders gave them.")
        else:
            inputs = tuple(map(as_column, given if self.count > 1 else [given]))
            if self.passed == "lone" or self.names:
                inputs = inputs[0] if self.passed == "lone" else dict(zip(self.names, inputs, strict=True))
        return inputs


def check_rows(inputs: Inputs) -> Inputs:
    lengths = {
        name: len(x) if np.ndim(x[:1] if isinstance(x, list) else x) else 0 for name, x in columns_of(inputs).items()
    }
    if len(set(lengths.values())) > 1:
        raise DataError(f"Each input of the model needs a row for each example, but their lengths are {lengths}.")
    return inputs


class _Signature(NamedTuple):
    names: list[str]
    required: int
    any_place: bool
    any_name: bool

    @classmethod
    def of(cls, model: nn.Module) -> "_Signature":
        try:
            parameters = inspect.signature(model.forward).parameters.values()
        except ValueError:  # TorchScript
            return cls([], 1, any_place=True, any_name=True)
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        kinds = {p.kind for p in parameters}
        required = max(1, sum(p.default is p.empty for p in named))
        variable = inspect.Parameter.VAR_POSITIONAL in kinds, inspect.Parameter.VAR_KEYWORD in kinds
        return cls([p.name for p in named], required, *variable)


def _column_or_none(values: Any) -> Column | None:
    try:
        column = as_column(values)
    except DataError:
        return None
    return column if isinstance(column, list) or column.dim() else None


def _shape(values: Any) -> tuple[int, ...]:
    return tuple(values.shape) if isinstance(values, Tensor | np.ndarray) else ()


def _is_mask(values: Any, sequences: Any) -> bool:
    """Whether it has a 0 or a 1 for each position."""
    fits = len(_shape(values)) == 2 and _shape(values) == _shape(sequences)[:2]
    return fits and bool(((values == 0) | (values == 1)).all())


def could_be_labels(values: Any) -> bool:
    """Names, whole numbers, or one-hot rows."""
    column = _column_or_none(values)
    if not isinstance(column, Tensor):
        return column is not None
    if column.dim() == 2 and column.shape[1] > 1:
        return bool(((column != 0).sum(1) == 1).all() and column.max() == 1)
    return column.numel() == len(column) and not column.is_complex() and bool((column == column.long()).all())


def _renamed(given: Mapping[str, Any], signature: _Signature) -> dict[str, str]:
    """As `ids` and `mask` stand for `input_ids` and `attention_mask`."""
    free, found = [name for name in signature.names if name not in given], {}
    for key in (key for key in given if key not in signature.names and len(_shape(given[key])) == 2):
        if name := next(
            (name for name in free if name.endswith(f"_{key}") or ("mask" in name and "mask" in key)), None
        ):
            found[key] = name
            free.remove(name)
    return found


def _for_dict(given: Mapping[str, Any], base: BatchFormat, signature: _Signature) -> Iterator[BatchFormat]:
    others = {base.labels_at, *(key for key in LABEL_KEYS if key not in signature.names[: signature.required])}
    others |= {key for key in _ID_KEYS if key not in signature.names and len(_shape(given.get(key))) < 2}
    if renamed := _renamed(given, signature):
        as_named = {renamed.get(key, key): values for key, values in given.items()}
        readings = _for_dict(as_named, replace(base, renamed=tuple(renamed.items())), signature)
        yield from (reading for reading in readings if reading.passed == "unpacked")
    columns = {
        key: column for key in given if key not in others and (column := _column_or_none(given[key])) is not None
    }
    tensors = sorted((key for key, x in columns.items() if isinstance(x, Tensor)), key=lambda key: "mask" in key)
    tensors.sort(key=lambda key: np.ndim(columns[key]) < 2)  # sequences and images before their lengths
    named = [name for name in signature.names if name in columns]
    # A forward such as (input_ids, **kwargs) needs the rest too; one with further named arguments has said it all.
    rest = [key for key in tensors if key not in named and signature.any_name and len(named) == len(signature.names)]
    optional = tuple(name for name in signature.names if name not in named and name not in others)
    if keywords := (*named, *rest):
        yield replace(base, count=len(keywords), names=keywords, optional_names=optional, passed="unpacked")
    everything = (*tensors, *(key for key in columns if key not in tensors))
    for names in dict.fromkeys([tuple(tensors), everything]):
        yield replace(base, count=len(names), names=names, passed="together")
    yield from (replace(base, names=(key,)) for key in everything)


def _for_items(items: list[Any], base: BatchFormat, signature: _Signature) -> Iterator[BatchFormat]:
    first = as_record(items[0])
    if len(items) == 1 and isinstance(first, Mapping):
        yield from _for_dict(first, base, signature)
    elif len(items) == 1 and isinstance(first, tuple | list) and isinstance(first[0], Tensor | np.ndarray):
        yield from _for_items(list(first), base, signature) if len(first) > 1 else []
        yield base
    elif len(items) == 1:
        yield base
    else:
        base, names = replace(base, count=len(items)), _argument_names([first, *items[1:]], signature)
        if len(names) == len(items) or signature.any_place:
            yield replace(base, names=tuple(names) if len(names) == len(items) else (), passed="unpacked")
        yield replace(base, passed="together")


def _argument_names(items: list[Any], signature: _Signature) -> list[str]:
    """In order, but a mask is not always the second argument, and a tokenizer puts it after the token types."""
    names = signature.names[: len(items)]
    mask, types = (
        next((name for name in signature.names if re.search(words, name)), None) for words in ("mask", "type|segment")
    )
    if not (mask and all(_is_mask(item, items[0]) for item in items[1:])):
        return names
    if len(items) == 2:
        return [names[0], mask]
    if len(items) == 3 and types:  # the second sentence of a pair is a part of what the mask marks
        return [names[0], mask, types] if items[1].sum() >= items[2].sum() else [names[0], types, mask]
    return names


def possible_formats(batch: Any, model: nn.Module) -> Iterator[BatchFormat]:
    """The ways to read a labelled batch, likeliest first."""
    signature, batch = _Signature.of(model), as_record(batch)
    if isinstance(batch, Mapping):
        required = signature.names[: signature.required]
        keys = sorted((key for key in LABEL_KEYS if key in batch), key=lambda key: key in required)[:1]
        for key in keys or [
            key for key in batch if key not in (*signature.names, *_ID_KEYS) and could_be_labels(batch[key])
        ]:
            yield from _for_dict(batch, BatchFormat((), key, None), signature)
    elif isinstance(batch, tuple | list) and len(batch) > 1:
        places = [place for place in (*range(1, len(batch)), 0) if could_be_labels(batch[place])]
        for label in places or [1]:
            others = [place for place in range(len(batch)) if place != label]
            for count in _input_counts(label, [batch[place] for place in others], signature):
                ids_at = next((place for place in others[count:] if place > label), None)
                base = BatchFormat(tuple(others[:count]), label, ids_at if len(batch) > 2 else 2, len(batch))
                yield from _for_items([batch[place] for place in base.inputs_at], base, signature)


def _input_counts(before_labels: int, items: list[Any], signature: _Signature) -> list[int]:
    """What follows the labels is an input only if the model requires it, or asks for a mask or for lengths."""
    count = min(len(items), max(before_labels, signature.required))
    while count < min(len(items), len(signature.names)) and _is_asked_for(items[count], items[0], signature, count):
        count += 1
    return list(range(count, 0, -1))


def _is_asked_for(item: Any, first: Any, signature: _Signature, place: int) -> bool:
    name, shape = signature.names[place], _shape(item)
    if len(shape) > 1:
        return "mask" in name or (_is_mask(item, first) and any("mask" in name for name in signature.names))
    return "len" in name and bool(shape) and 0 < item.min() <= item.max() <= max(_shape(first)[1:], default=0)
