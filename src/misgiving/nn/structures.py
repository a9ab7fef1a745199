"""The tensors inside what a model takes or returns."""

import copy
from collections.abc import Callable, MutableMapping
from typing import Any

from torch import Tensor


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """The same tuples, lists and dicts around the function's results."""
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, MutableMapping):
        mapped = copy.copy(value)
        for key, item in value.items():
            mapped[key] = map_tensors(function, item)
        return mapped
    if isinstance(value, tuple | list):
        items = [map_tensors(function, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value


def tensors_of(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(found.append, value)
    return found


def with_tensors(value: Any, tensors: list[Any]) -> Any:
    """`value` with these in place of its own, in the order of `tensors_of`."""
    remaining = iter(tensors)
    return map_tensors(lambda _: next(remaining), value)


def batch_size_of(arguments: Any) -> int:
    """The number of inputs in a call's (args, kwargs): the length of the first tensor or list of texts."""
    tensors = tensors_of(arguments)
    return tensors[0].shape[0] if tensors else len(arguments[0][0])


def rows_of(arguments: Any, rows: slice) -> Any:
    """A call's (args, kwargs) for some of its inputs."""
    count = batch_size_of(arguments)
    if not tensors_of(arguments):
        return (arguments[0][0][rows], *arguments[0][1:]), arguments[1]
    return map_tensors(lambda x: x[rows] if x.dim() and len(x) == count else x, arguments)
