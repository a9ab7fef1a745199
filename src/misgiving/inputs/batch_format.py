"""Which parts of a loader's batch are the model's inputs, the labels and the ids."""

from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from torch import Tensor

from misgiving.errors import DataError
from misgiving.utils.batches import Column, Inputs, as_tensor, columns_of
from misgiving.utils.console import listing

LABEL_KEYS = ("labels", "label", "label_ids", "target", "targets", "y", "class")
ID_KEYS = ("id", "ids", "idx", "index", "path", "file_name", "filename")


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
    `renamed` pairs a key of the batch with the argument that it stands for. `frame_columns` are the titles of the
    data frame that training gave, in their order.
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
    frame_columns: tuple[str, ...] = ()

    def split(self, batch: Any) -> Parts:
        batch = as_record(batch)
        if isinstance(batch, Mapping):
            used = {*self.names, *dict(self.renamed)}
            labels, ids = (
                next((batch[key] for key in keys if key in batch and key not in used), None)
                for keys in ((self.labels_at, *LABEL_KEYS), ID_KEYS)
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
        if is_mask(labels := items.get(self.labels_at), inputs[0]) and not could_be_labels(labels):
            raise DataError("The batch has a mask in place of its labels. Fit the monitor on batches with that mask.")
        return Parts(inputs[0] if len(inputs) == 1 else inputs, labels, items.get(self.ids_at))

    def inputs(self, given: Any) -> Inputs:
        """What the model is called with, from the inputs that `split` gave."""
        given = self._in_training_order(as_record(given))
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

    def _in_training_order(self, given: Any) -> Any:
        titles = frame_columns_of(given)
        if not (titles and self.frame_columns) or titles == self.frame_columns:
            return given
        if missing := [title for title in self.frame_columns if title not in titles]:
            raise DataError(f"The data frame lacks columns that the training data had: {listing(missing)}.")
        return given.iloc[:, [titles.index(title) for title in self.frame_columns]]


def frame_columns_of(values: Any) -> tuple[str, ...]:
    return tuple(map(str, values.columns)) if hasattr(values, "iloc") and values.ndim == 2 else ()


def check_rows(inputs: Inputs) -> Inputs:
    lengths = {
        name: len(x) if np.ndim(x[:1] if isinstance(x, list) else x) else 0 for name, x in columns_of(inputs).items()
    }
    if len(set(lengths.values())) > 1:
        raise DataError(
            f"Each input of the model needs a row for each example, but their lengths are {lengths}. If it takes "
            "offsets or time-first sequences, wrap it in a module that makes those from padded rows."
        )
    return inputs


def column_or_none(values: Any) -> Column | None:
    try:
        column = as_column(values)
    except DataError:
        return None
    return column if isinstance(column, list) or column.dim() else None


def array_shape(values: Any) -> tuple[int, ...]:
    return tuple(values.shape) if isinstance(values, Tensor | np.ndarray) else ()


def is_mask(values: Any, sequences: Any) -> bool:
    """Whether it has a 0 or a 1 for each position."""
    fits = len(array_shape(values)) == 2 and array_shape(values) == array_shape(sequences)[:2]
    return fits and bool(((values == 0) | (values == 1)).all())


def could_be_labels(values: Any) -> bool:
    """Names, whole numbers, or one-hot rows."""
    column = column_or_none(values)
    if not isinstance(column, Tensor):
        return column is not None
    if column.dim() == 2 and column.shape[1] > 1:
        return bool(((column != 0).sum(1) == 1).all() and column.max() == 1)
    return column.numel() == len(column) and not column.is_complex() and bool((column == column.long()).all())
