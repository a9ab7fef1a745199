"""Reads stored verdicts, and any labels for them, a piece at a time."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from xxhash import xxh3_64_intdigest

from misgiving.data.labels import NO_LABEL, find_class
from misgiving.data.readers import columns, tables
from misgiving.errors import DataError, MissingDataError
from misgiving.utils.console import listing

_REQUIRED = ("id", "prediction", "risk", "novelty", "verdict")
_NUMBERS = ("risk", "novelty", "start")
_OPTIONAL = ("cause", "alarm", "drift", "reason", "text", "time", "start")
_ROWS_AT_ONCE, _BYTES_AT_ONCE = 1 << 16, 1 << 22
UNLABELLED, OTHER_CLASS = -1, -2


def read_verdicts(path: Path, groups: list[str]) -> Iterator[pa.RecordBatch]:
    """With scores as numbers, and every other column as text."""
    if not path.is_file():
        raise MissingDataError(f"{path} is no file.")
    table = (
        tables.find_header(path, lambda keys: int(set(_REQUIRED) <= set(keys)))
        if path.suffix.lower() in (".csv", ".tsv", ".parquet")
        else None
    )
    if table is None:
        raise DataError(f"{path} is not a table from score or monitor, which has the columns {', '.join(_REQUIRED)}.")
    if absent := [name for name in groups if name not in table.keys]:
        raise DataError(f"{path} has no column {absent[0]!r}, only {listing(table.keys)}.")
    wanted = [key for key in table.keys if key in (*_REQUIRED, *_OPTIONAL, *groups) or key.startswith("nearest_")]
    schema = pa.schema({key: pa.float64() if key in _NUMBERS else pa.string() for key in wanted})
    try:
        if path.suffix.lower() == ".parquet":
            titles = [table.titles[table.keys.index(key)] for key in wanted]
            batches = pq.ParquetFile(path, pre_buffer=False).iter_batches(_ROWS_AT_ONCE, columns=titles)
            yield from (batch.rename_columns(wanted).cast(schema) for batch in batches)
        else:
            yield from pyarrow.csv.open_csv(
                path,
                pyarrow.csv.ReadOptions(
                    block_size=_BYTES_AT_ONCE, skip_rows=table.header_line, column_names=table.keys
                ),
                pyarrow.csv.ParseOptions(delimiter=table.separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=schema, include_columns=wanted),
            )
    except pa.ArrowException as error:
        if "Empty CSV" not in str(error):
            raise DataError(f"{path} cannot be read: {error}") from error


def as_typed(cells: pa.Array) -> pa.Array:
    """Without the ' that keeps a spreadsheet from running a cell, and with "" for an empty one."""
    cells = pc.fill_null(cells, "")
    escaped = pc.any(pc.starts_with(cells, "'")).as_py()
    return pc.replace_substring_regex(cells, r"^'(\s*[=+\-@])", r"\1") if escaped else cells


def _digests(ids: Iterable[str]) -> Iterator[int]:
    return (xxh3_64_intdigest(name.replace("\\", "/").removeprefix("./").encode()) for name in ids)


@dataclass(frozen=True)
class Labels:
    """Class numbers by the digests of their ids, which are sorted."""

    path: Path
    digests: np.ndarray
    numbers: np.ndarray
    first_id: str

    @classmethod
    def read(cls, path: Path, classes: list[str]) -> Labels:
        """A label that is none of the `classes` stands for a class that the model does not know."""
        if not tables.is_table(path):
            raise MissingDataError(f"{path} is no table. --labels needs one with the columns id and label.")
        known_labels, id_columns = columns.flat(columns.LABELS, None), [("id",), *((name,) for name in columns.FILES)]
        table = tables.find_header(path, lambda keys: int(bool(known_labels & {*keys} and {*columns.FILES} & {*keys})))
        if table is None:
            raise DataError(f"{path} needs the columns id and label, but has {listing(tables.first_row(path))}.")
        ids, labels = (columns.find(table, names, None, "label") or 0 for names in (id_columns, columns.LABELS))
        digests, numbers, number_of, first = array("Q"), array("i"), {"": UNLABELLED}, ""
        for _, cells in table.rows():
            if (label := cells[labels]) not in number_of:
                found = find_class(label, classes)
                unknown = UNLABELLED if label == NO_LABEL else OTHER_CLASS
                number_of[label] = unknown if found is None else classes.index(found)
            first = first or cells[ids]
            digests.extend(_digests([cells[ids]]))
            numbers.append(number_of[label])
        if max(number_of.values()) < 0:
            named = listing([name for name in number_of if name], 5) or "it has no rows"
            raise DataError(f"No label in {path} is one of the model's classes ({listing(classes, 5)}): {named}.")
        order = np.argsort(np.frombuffer(digests, np.uint64))
        found_labels = cls(
            path, np.frombuffer(digests, np.uint64)[order], np.frombuffer(numbers, np.int32)[order], first
        )
        if ((np.diff(found_labels.digests) == 0) & (np.diff(found_labels.numbers) != 0)).any():
            raise DataError(f"{path} gives one id two different labels.")
        return found_labels

    def of(self, ids: pa.Array) -> np.ndarray:
        digests = np.fromiter(_digests(ids.to_pylist()), np.uint64, len(ids))
        places = self.digests.searchsorted(digests).clip(max=len(self.digests) - 1)
        return np.where(self.digests[places] == digests, self.numbers[places], UNLABELLED)
