"""One reader a format. Each maps split names (train, val, test, or all) to parts."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from misgiving.data.chunks import UNSPLIT, Part
from misgiving.data.readers import first_release, folder, label_tables, labelled_files, npz, tables
from misgiving.data.readers.found_files import Listing, Purpose
from misgiving.data.readers.layout import Entries
from misgiving.data.settings import DataSettings
from misgiving.errors import DataError, MissingDataError
from misgiving.utils.console import listing

if TYPE_CHECKING:
    from misgiving.inputs import InputKind


def read(
    path: Path, kind: type[InputKind], settings: DataSettings | None = None, purpose: Purpose = "training"
) -> dict[str, Part]:
    """Open a file or a folder of inputs. For scoring, no layout is refused, and loose files keep their order."""
    path, settings = path.expanduser(), settings or DataSettings()
    if not path.exists():
        raise MissingDataError(f"{path} does not exist.")
    if path.suffix.lower() == ".npz" and path.is_file():
        return npz.read(path, kind.array_reader)
    skipped: dict[Path, str] = {}
    found = Listing(path, settings, purpose, list(folder.walk(path, skipped)) if path.is_dir() else [path], skipped)
    readers: list[Callable[[Listing], dict[str, Part]]] = [kind.read_own_layout, _encoded, partial(_files, kind=kind)]
    results = filter(None, (reader(found) for reader in readers))
    # A figure beside tables of images is a stray file in training, but scoring gives every input its row.
    parts = _joined(list(results)) if purpose == "scoring" and path.is_dir() else next(results, {})
    account = found.account(kind)
    if not parts:
        if tables.is_table(path) and kind.lines_are_inputs:
            raise DataError(
                f"{path} has no known column of text, or of files in its folder. Its first row must be a header: "
                f"{listing(tables.first_row(path))}. data.text_column or data.file_column can name the column. "
                "If the files lie elsewhere, give a folder that holds both them and the table."
            )
        others = f" It has: {listing(list(account), 5)}." if account and path.is_dir() else ""
        raise DataError(f"{path} holds no {kind.expected_files}.{others}")
    for part in parts.values():
        part.left_out = account
    return parts


def _joined(results: list[dict[str, Part]]) -> dict[str, Part]:
    if len(results) < 2:
        return results[0] if results else {}
    parts = [part for result in results for part in result.values()]
    size = sum(part.size for part in parts)
    return {UNSPLIT: Part(parts[0].origin, size, lambda: chain.from_iterable(part.chunks() for part in parts))}


def _encoded(found: Listing) -> dict[str, Part]:
    """Parquet files that hold the images or sounds themselves."""
    if not folder.only({".parquet"}, found.files):
        return {}
    from misgiving.data.readers import parquet  # pyarrow is slow to import

    shards = [file for file, _ in found.usable_tables(lambda file: parquet.file_columns(file) or None, [".parquet"])]
    return (
        parquet.read(found.path, found.take(shards), found.settings, found.labelled, found.purpose == "training")
        if shards
        else {}
    )


def _files(found: Listing, kind: type[InputKind]) -> dict[str, Part]:
    path, settings = found.path, found.settings
    if settings.rules == 1:
        return first_release.entries(path, found.take(first_release.known_among(kind.files_among(found.files)))).parts()
    is_table = tables.is_table(path)
    if is_table:
        files = kind.files_among(label_tables.files_around(path, settings))
    else:
        files = kind.files_among(found.files) if path.is_dir() else found.files
    if found.labelled:
        found.skipped |= {
            file: "a link that leads nowhere" for file in files if file.is_symlink() and not file.exists()
        }
        files = [file for file in files if file not in found.skipped]
    if not found.take(files):
        return {}
    if not (found.labelled or is_table):
        return Entries.unlabelled(path, files).parts()
    return labelled_files.read(found, kind, files, is_table)
