"""The ways in which a labelled batch could feed a model, from its values and the signature of `forward`."""

import inspect
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from misgiving.inputs.batch_format import (
    ID_KEYS,
    LABEL_KEYS,
    BatchFormat,
    array_shape,
    as_record,
    column_or_none,
    could_be_labels,
    frame_columns_of,
    is_mask,
)
from misgiving.nn.linearised import network_in


class _Signature(NamedTuple):
    names: list[str]
    required: int
    any_place: bool
    any_name: bool

    @classmethod
    def of(cls, model: nn.Module) -> _Signature:
        try:
            parameters = inspect.signature(network_in(model).forward).parameters.values()
        except ValueError:  # TorchScript
            return cls([], 1, any_place=True, any_name=True)
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        kinds = {p.kind for p in parameters}
        required = max(1, sum(p.default is p.empty for p in named))
        variable = inspect.Parameter.VAR_POSITIONAL in kinds, inspect.Parameter.VAR_KEYWORD in kinds
        return cls([p.name for p in named], required, *variable)


def _renamed(given: Mapping[str, Any], signature: _Signature) -> dict[str, str]:
    """As `ids` and `mask` stand for `input_ids` and `attention_mask`."""
    free, found = [name for name in signature.names if name not in given], {}
    for key in (key for key in given if key not in signature.names and len(array_shape(given[key])) == 2):
        if name := next(
            (name for name in free if name.endswith(f"_{key}") or ("mask" in name and "mask" in key)), None
        ):
            found[key] = name
            free.remove(name)
    return found


def _for_dict(given: Mapping[str, Any], base: BatchFormat, signature: _Signature) -> Iterator[BatchFormat]:
    others = {base.labels_at, *(key for key in LABEL_KEYS if key not in signature.names[: signature.required])}
    others |= {key for key in ID_KEYS if key not in signature.names and len(array_shape(given.get(key))) < 2}
    if renamed := _renamed(given, signature):
        as_named = {renamed.get(key, key): values for key, values in given.items()}
        readings = _for_dict(as_named, replace(base, renamed=tuple(renamed.items())), signature)
        yield from (reading for reading in readings if reading.passed == "unpacked")
    columns = {key: column for key in given if key not in others and (column := column_or_none(given[key])) is not None}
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
        yield replace(base, frame_columns=frame_columns_of(first))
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
    if not (mask and all(is_mask(item, items[0]) for item in items[1:])):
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
            key for key in batch if key not in (*signature.names, *ID_KEYS) and could_be_labels(batch[key])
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
    name, shape = signature.names[place], array_shape(item)
    if len(shape) > 1:
        return "mask" in name or (is_mask(item, first) and any("mask" in name for name in signature.names))
    return "len" in name and bool(shape) and 0 < item.min() <= item.max() <= max(array_shape(first)[1:], default=0)
