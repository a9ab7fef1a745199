"""Parquet files in the Hugging Face layout: a column of encoded images or sound, a label, and any further columns."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from misgiving.data.chunks import SPLIT_NAMES, UNSPLIT, Chunk, File, Part
from misgiving.errors import DataError

_LABEL_COLUMNS = ("label", "labels", "fine_label", "class", "target", "y")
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


def read(root: Path, files: list[Path]) -> dict[str, Part]:
    by_split = defaultdict(list)
    for file in files:
        words = re.findall("[a-z]+", file.name.lower() if root.is_file() else str(file.relative_to(root)).lower())
        splits = [SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES]
        by_split[splits[0] if splits and root.is_dir() else UNSPLIT].append(file)
    return {split: _part(shards) for split, shards in by_split.items()}


def _label_column(schema: pa.Schema) -> str | None:
    names = {name.lower(): name for name in schema.names}
    return next((names[name] for name in _LABEL_COLUMNS if name in names), None)


def _class_names(schema: pa.Schema) -> list[str] | None:
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return features.get(_label_column(schema), {}).get("names")


def _part(shards: list[Path]) -> Part:
    size, names = 0, []
    for shard in shards:
        with _opened(shard) as file:
            if len(_file_columns(file.schema_arrow)) != 1:
                raise DataError(
                    f"{shard} needs one column of encoded images or sound; it has {file.schema_arrow.names}."
                )
            size += file.metadata.num_rows
            names.append(_class_names(file.schema_arrow))
        if names[-1] != names[0]:
            raise DataError(f"{shard} and {shards[0]} name their classes differently.")

    def chunks() -> Iterator[Chunk]:
        start = 0
        for shard in shards:
            with _opened(shard) as file:
                for batch in file.iter_batches(_ROWS):
                    yield _chunk(batch, start, shard.parent)
                    start += len(batch)

    return Part(str(shards[0] if len(shards) == 1 else shards[0].parent), size, chunks, names[0])


def _chunk(batch: pa.RecordBatch, start: int, folder: Path) -> Chunk:
    (encoded,), label = _file_columns(batch.schema), _label_column(batch.schema)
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
