"""One reader a format. Each maps split names (train, val, test, or all) to parts."""

from pathlib import Path
from typing import TYPE_CHECKING

from misgiving.data.chunks import Part
from misgiving.data.readers import folder, npz
from misgiving.errors import DataError, MissingDataError

if TYPE_CHECKING:
    from misgiving.inputs import InputKind


def read(path: Path, kind: type["InputKind"], labelled: bool = True) -> dict[str, Part]:
    """Open a file or a folder of inputs."""
    path = path.expanduser()
    if not path.exists():
        raise MissingDataError(f"{path} does not exist.")
    if path.suffix.lower() == ".npz" and path.is_file():
        return npz.read(path, kind.array_reader)
    files = list(folder.walk(path)) if path.is_dir() else [path]
    if parts := kind.read_own_layout(path, files, labelled):
        return parts
    tables = folder.only({".parquet"}, files)
    inputs = folder.only(kind.suffixes, files) if path.is_dir() or not tables else []
    # A table of results beside the images is a stray file; a figure beside tables of images is one too.
    if tables:
        from misgiving.data.readers import parquet  # pyarrow is slow to import

        if tables := [table for table in tables if not inputs or parquet.file_columns(table)]:
            return parquet.read(path, tables)
    if inputs or path.is_file():
        return folder.read(path, inputs or files)
    raise DataError(f"{path} holds no {kind.expected_files}.")
