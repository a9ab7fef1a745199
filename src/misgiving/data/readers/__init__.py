"""One reader a format. Each maps split names (train, val, test, or all) to parts."""

from collections import Counter
from itertools import islice
from pathlib import Path

from misgiving.data.chunks import Part
from misgiving.data.readers import folder, idx, intervals, npz
from misgiving.errors import DataError, MissingDataError
from misgiving.forms import Kind

_EXPECTED = {
    "images": "images, Parquet files or idx files",
    "audio": "sound files or Parquet files",
    "eeg": "EDF files",
}
_FILES_LOOKED_AT = 200


def _parquet_tables(files: list[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() == ".parquet"]


def kind_of(path: Path) -> Kind:
    """What most of the first files at `path` are."""
    path = path.expanduser()
    files = list(islice(folder.walk(path), _FILES_LOOKED_AT)) if path.is_dir() else [path]
    if found := Counter(kind for kind in folder.SUFFIXES for _ in folder.only(kind, files)):
        return found.most_common(1)[0][0]
    if path.is_file() and path.suffix.lower() in (".npz", *intervals.SUFFIXES):
        return npz.kind_of(path) if path.suffix.lower() == ".npz" else "eeg"
    if path.exists() and (tables := _parquet_tables(files)):
        from misgiving.data.readers import parquet  # pyarrow is slow to import

        return parquet.kind_of(tables[0])
    return "images"


def read(path: Path, kind: Kind = "images", labelled: bool = True) -> dict[str, Part]:
    """Open a file or a folder of inputs. Unless they are to be `labelled`, a table of intervals is a stray file."""
    path = path.expanduser()
    if not path.exists():
        raise MissingDataError(f"{path} does not exist.")
    if path.suffix.lower() == ".npz" and path.is_file():
        return npz.read(path, kind)
    if kind == "eeg" and path.suffix.lower() in intervals.SUFFIXES and path.is_file():
        return intervals.read(path)
    files = list(folder.walk(path)) if path.is_dir() else [path]
    if kind == "eeg" and labelled and (table := intervals.find_table(files)):
        return intervals.read(table)
    tables = [] if kind == "eeg" else _parquet_tables(files)
    inputs = folder.only(kind, files) if path.is_dir() or not tables else []
    # A table of results beside the images is a stray file; a figure beside tables of images is one too.
    if tables:
        from misgiving.data.readers import parquet

        if tables := [table for table in tables if not inputs or parquet.holds_files(table)]:
            return parquet.read(path, tables)
    if inputs or path.is_file():
        return folder.read(path, inputs or files, kind)
    if kind == "images" and (parts := idx.read(files)):
        return parts
    raise DataError(f"{path} holds no {_EXPECTED[kind]}.")
