"""Writes rows of verdicts as they come, to CSV or Parquet."""

import csv
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

import numpy as np

from misgiving.errors import ConfigError
from misgiving.serving.files import Columns
from misgiving.utils.files import atomic
from misgiving.utils.spreadsheet import cells_of

_LONGEST_HEADER = 1000

Write = Callable[[Columns], None]


def _columns_to_continue(path: Path, empty: Columns) -> list[str] | None:
    """Those of the stream's earlier rows. Earlier releases wrote only the first of today's."""
    if not path.exists() or not path.stat().st_size:
        return None
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = file.readline(_LONGEST_HEADER).rstrip("\n").split(",")
    if "mistrust" not in header or header != list(empty)[: len(header)]:
        raise ConfigError(f"{path} is not this stream's output: it has other columns. Choose another name.")
    return header


def _csv(file: TextIO, empty: Columns, continued: list[str] | None = None) -> Write:
    writer = csv.writer(file, lineterminator="\n")
    if continued is None:
        writer.writerow(empty)
    file.flush()

    def write(columns: Columns) -> None:
        writer.writerows(zip(*(cells_of(columns[name]) for name in continued or empty), strict=True))
        file.flush()

    return write


def _parquet(path: Path, empty: Columns, stack: ExitStack) -> Write:
    import pyarrow as pa  # slow to import, and CSV does not need it
    import pyarrow.parquet as pq

    types = {"f": pa.float64(), "b": pa.bool_(), "i": pa.int64()}
    schema = pa.schema({name: types.get(values.dtype.kind, pa.string()) for name, values in empty.items()})
    writer = stack.enter_context(pq.ParquetWriter(path, schema))

    def write(columns: Columns) -> None:
        unusable, of_classes = (
            np.isnan(columns["novelty"]),
            [n for n in columns if n.endswith(("prediction", "_class"))],
        )
        classes = {name: pa.array(columns[name], mask=unusable) for name in of_classes}
        writer.write_table(pa.table(columns | classes, schema=schema))

    return write


def refuse_existing(path: Path) -> None:
    if path.exists():
        raise ConfigError(f"{path} exists. Choose another name, or pass --overwrite.")


def check_target(path: Path | None, live: bool, may_exist: bool) -> None:
    if path is not None and live and path.suffix.lower() == ".parquet":
        raise ConfigError("Paths from stdin need a .csv output: a Parquet file is unreadable until it is closed.")
    if path is not None and path.suffix.lower() not in (".csv", ".parquet"):
        raise ConfigError(f"The output must end in .csv or .parquet, not {path.name}.")
    if path is not None and not may_exist:
        refuse_existing(path)


@contextmanager
def writing(path: Path | None, empty: Columns, live: bool, append: bool) -> Iterator[Write]:
    """`empty` gives the columns. A `live` file grows row by row; any other appears whole, or not at all."""
    with ExitStack() as stack:
        if path is None:
            yield _csv(sys.stdout, empty)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        written = path if live else stack.enter_context(atomic(path))
        if path.suffix.lower() == ".parquet":
            yield _parquet(written, empty, stack)
        else:
            continued = _columns_to_continue(path, empty) if append else None
            file = stack.enter_context(written.open("a" if append else "w", encoding="utf-8", newline=""))
            yield _csv(file, empty, continued)
