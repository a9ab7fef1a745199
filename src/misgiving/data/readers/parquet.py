"""Parquet files in the Hugging Face layout: a column of encoded images or sound, a label, and any further columns."""

import io
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from misgiving.data.chunks import UNSPLIT, Chunk, File, Part
from misgiving.data.names import SPLIT_NAMES, column_key
from misgiving.data.readers.columns import LABELS
from misgiving.data.readers.shards import by_split
from misgiving.data.settings import DataSettings
from misgiving.errors import DataError

_PLAIN_ROWS = 4096
_ROWS = 128  # an encoded photograph can be megabytes


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{path} is truncated or not a Parquet file: {error}") from error


def _file_columns(schema: pa.Schema) -> list[str]:
    def is_file(kind: pa.DataType) -> bool:
        return kind in (pa.binary(), pa.large_binary()) or (pa.types.is_struct(kind) and "bytes" in kind.names)

    found = [column.name for column in schema if is_file(column.type)]
    return [name for name in found if name.lower() in ("image", "img", "audio")] or found


def file_columns(path: Path) -> list[str]:
    with _opened(path) as file:
        return _file_columns(file.schema_arrow)


def plain_columns(path: Path) -> tuple[list[str], dict[str, list[str]]]:
    """The columns that hold no files, and the class names that Hugging Face has stored for any."""
    with _opened(path) as file:
        schema = file.schema_arrow
    titles = [name for name in schema.names if name not in _file_columns(schema)]
    return titles, {title: names for title in titles if (names := _class_names(schema, title))}


def rows(path: Path, titles: list[str]) -> Iterator[tuple[Any, ...]]:
    with _opened(path) as file:
        for batch in file.iter_batches(_PLAIN_ROWS, columns=titles):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def read(
    root: Path, files: list[Path], settings: DataSettings, labelled: bool, training: bool = False
) -> dict[str, Part]:
    """Shards are compared only if their labels matter."""
    if training and settings.label_column:
        titles = list(dict.fromkeys(title for file in files for title in plain_columns(file)[0]))
        if column_key(settings.label_column) not in map(column_key, titles):
            raise DataError(
                f"data.label_column is '{settings.label_column}', but the columns are: {', '.join(titles)}."
            )
    splits = by_split(root, files, refuse_several=labelled and settings.rules > 1)
    parts = {split: _part(shards, settings.label_column, labelled) for split, shards in splits.items()}
    if labelled and settings.rules > 1 and list(parts) == [UNSPLIT] and (sizes := _stated_splits(splits[UNSPLIT])):
        whole = parts[UNSPLIT]
        return {name: replace(whole, size=size, chunks=partial(_of_split, whole, name)) for name, size in sizes.items()}
    return parts


def _stated_splits(shards: list[Path]) -> Counter[str]:
    """The size of each split that a column `split` names. There is none unless it names one for every row."""
    if not all("split" in plain_columns(shard)[0] for shard in shards):
        return Counter()
    sizes = Counter(SPLIT_NAMES.get(str(cell).lower(), "") for shard in shards for (cell,) in rows(shard, ["split"]))
    return Counter() if "" in sizes else sizes


def _of_split(whole: Part, split: str) -> Iterator[Chunk]:
    for chunk in whole.chunks():
        kept = [row for row, cell in enumerate(chunk.columns["split"]) if SPLIT_NAMES[str(cell).lower()] == split]
        if kept:
            columns = {name: values[kept] for name, values in chunk.columns.items() if name != "split"}
            labels = None if chunk.labels is None else chunk.labels[kept]
            inputs: list[Any] = [chunk.inputs[row] for row in kept]
            yield Chunk([chunk.ids[row] for row in kept], inputs, labels, columns)


def _label_column(schema: pa.Schema, stated: str | None) -> str | None:
    names = {column_key(name): name for name in schema.names}
    usual = [column_key(stated or ""), *(name for line in LABELS for name in line if name != "y" or "x" not in names)]
    return next((names[name] for name in usual if name in names), None)


def _class_names(schema: pa.Schema, column: str | None) -> list[str] | None:
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    feature = features.get(column)
    return feature.get("names") if isinstance(feature, dict) else None


def _part(shards: list[Path], stated_label: str | None, labelled: bool) -> Part:
    size, names = 0, []
    for shard in shards:
        with _opened(shard) as file:
            if len(_file_columns(file.schema_arrow)) != 1:
                raise DataError(
                    f"{shard} needs one column of encoded images or sound; it has {file.schema_arrow.names}."
                )
            size += file.metadata.num_rows
            label = _label_column(file.schema_arrow, stated_label)
            names.append(_class_names(file.schema_arrow, label))
        if labelled and names[-1] != names[0]:
            raise DataError(f"{shard} and {shards[0]} name their classes differently.")

    def chunks() -> Iterator[Chunk]:
        start = 0
        for shard in shards:
            with _opened(shard) as file:
                for batch in file.iter_batches(_ROWS):
                    yield _chunk(batch, start, shard.parent, stated_label)
                    start += len(batch)

    origin = str(shards[0] if len(shards) == 1 else shards[0].parent)
    return Part(origin, size, chunks, names[0], labelled_by=f"the column {label}" if label else "")


def _chunk(batch: pa.RecordBatch, start: int, folder: Path, stated_label: str | None) -> Chunk:
    (encoded,), label = _file_columns(batch.schema), _label_column(batch.schema, stated_label)
    cells = [cell if isinstance(cell, dict) else {"bytes": cell} for cell in batch[encoded].to_pylist()]
    files: list[File] = [
        folder / cell["path"] if cell["bytes"] is None and cell.get("path") else io.BytesIO(cell["bytes"] or b"")
        for cell in cells
    ]
    columns = {
        column.name: batch[column.name].to_numpy(zero_copy_only=False)
        for column in batch.schema
        if column.name != encoded and not pa.types.is_nested(column.type)
    }
    ids = columns.pop("id", [cell.get("path") or start + row for row, cell in enumerate(cells)])
    labels = columns.pop(label) if label in columns else None
    return Chunk([str(name) for name in ids], files, labels, columns)
