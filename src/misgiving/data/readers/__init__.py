"""One reader a format. Each maps split names (train, val, test, or all) to parts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from misgiving.data.chunks import UNSPLIT, Part
from misgiving.data.groups import names_people
from misgiving.data.readers import columns, first_release, folder, label_tables, npz, tables
from misgiving.data.readers.label_tables import FileIndex, FileTable
from misgiving.data.readers.layout import Entries, ids_of, only_store_files, places_of
from misgiving.data.settings import DataSettings
from misgiving.errors import DataError, MissingDataError
from misgiving.utils.console import listing

if TYPE_CHECKING:
    from misgiving.inputs import InputKind

T = TypeVar("T")
Purpose = Literal["training", "shift", "scoring"]

_NO_USE = "a table that says nothing of these inputs"
_TOO_FEW = "a table that labels under half of the files in the class folders"


@dataclass
class Listing:
    """The files at `path`. Readers `take` those that they use, so that all others can be accounted for."""

    path: Path
    settings: DataSettings
    purpose: Purpose
    files: list[Path]
    skipped: dict[Path, str]
    left_out: dict[str, str] = field(default_factory=dict)
    _taken: set[Path] = field(default_factory=set)

    @property
    def labelled(self) -> bool:
        return self.purpose != "scoring"

    def take(self, files: list[Path]) -> list[Path]:
        self._taken.update(files)
        return files

    def usable_tables(
        self, read: Callable[[Path], T | None], suffixes: Sequence[str] = tables.SUFFIXES
    ) -> Iterator[tuple[Path, T]]:
        """Those that `read` can use. In scoring, a broken one among other files does not stop them."""
        for file in folder.only(suffixes, self.files):
            self.skipped.setdefault(file, _NO_USE)
            try:
                if (found := read(file)) is not None:
                    yield file, found
            except DataError as error:
                if self.labelled or self.path.is_file():
                    raise
                self.skipped[file] = str(error).rstrip(".")

    def account(self, kind: type["InputKind"]) -> dict[str, str]:
        causes = {file: f"no file of {kind.name}" for file in self.files if file not in self._taken}
        causes |= {file: cause for file, cause in self.skipped.items() if file not in self._taken}
        return dict(zip(ids_of(self.path, list(causes)), causes.values(), strict=True)) | self.left_out


def read(
    path: Path, kind: type["InputKind"], settings: DataSettings | None = None, purpose: Purpose = "training"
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
        if path.is_file() and path.suffix.lower() in tables.SUFFIXES and kind.lines_are_inputs:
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


def _files(found: Listing, kind: type["InputKind"]) -> dict[str, Part]:
    path, settings = found.path, found.settings
    if settings.rules == 1:
        return first_release.entries(path, found.take(first_release.known_among(kind.files_among(found.files)))).parts()
    is_table = path.is_file() and path.suffix.lower() in tables.SUFFIXES
    if is_table:
        files = kind.files_among(list(folder.walk(path.parent)) + label_tables.files_named_in(path, settings))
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
        return Entries(path, files, [UNSPLIT] * len(files), [""] * len(files)).parts()
    return _labelled_files(found, kind, files, is_table)


def _labelled_files(found: Listing, kind: type["InputKind"], files: list[Path], is_table: bool) -> dict[str, Part]:
    root, settings = found.path.parent if is_table else found.path, found.settings
    training = found.purpose == "training"
    index = FileIndex(files if folder.only(tables.SUFFIXES, found.files) else [])
    listed = [
        table for _, table in found.usable_tables(lambda file: FileTable.of(file, index, settings, found.labelled))
    ]
    listed = [table for table in listed if is_table or not columns.is_results(table.table)]
    if is_table and not listed:
        raise DataError(f"No column of {found.path} names the files around it. Name that column as data.file_column.")
    if not found.labelled:
        found.take([found.path])
        return _to_score(root, listed[0], index)
    if training:
        places = columns.agreed([(t.table, t.label) for t in listed], settings.label_column, "data.label_column")
        listed = [replace(table, label=place) for table, place in zip(listed, places, strict=True)]
    may_doubt = training and kind.subfolders_may_be_classes and all(table.label is None for table in listed)
    entries = Entries.at(root, files, places_of(root, files, settings.class_level, training, may_doubt))
    names = set(entries.labels) - {""}
    no_classes = (training and len(names) < 2) or (only_store_files(names) and settings.class_level is None)
    decisive = is_table or no_classes or bool(settings.label_column)
    if decisive and all(table.label is None for table in listed):
        listed = [table.with_one_hot_label() for table in listed]
    used = label_tables.apply(entries, listed, index, found.left_out, decisive)
    found.skipped |= {table.table.path: _TOO_FEW for table in listed}
    found.take([table.table.path for table in used])
    with_labels = [table for table in used if table.label is not None]
    if training and not with_labels and (no_classes or settings.label_column):
        _refuse_unused_tables(found, listed, sorted(names))
    if training and settings.group is None and not names_people(entries.columns):
        entries.add_patients([kind.patient_in(file) for file in files])
    parts = entries.parts()
    for part in parts.values():
        part.labelled_by = _origin_of_labels(root, with_labels)
    return parts


def _to_score(root: Path, table: FileTable, index: FileIndex) -> dict[str, Part]:
    """A name that fits several files scores them all, and one that fits none gets its row too."""
    files = [
        file
        for _, cells, rows in table.candidates(index)
        for file in [index.files[row] for row in rows] or [root / cells[table.file]]
    ]
    return Entries(root, files, [UNSPLIT] * len(files), [""] * len(files)).parts()


def _origin_of_labels(root: Path, used: list[FileTable]) -> str:
    if not used:
        return "the names of the folders"
    titles = dict.fromkeys(source.table.titles[source.label] for source in used if source.label is not None)
    return f"the column {listing(list(titles))} of {listing(ids_of(root, [source.table.path for source in used]), 5)}"


def _refuse_unused_tables(found: Listing, listed: list[FileTable], folders: list[str]) -> None:
    """Where the folders are hardly classes, a table that was not understood must not be passed over."""
    remedy = f" If the folders {listing(folders, 3)} are the classes, give data.class_level=1." * (len(folders) > 1)
    if listed:
        raise DataError(
            f"No table of {found.path} has a known column of labels. Name it as data.label_column. "
            f"The columns: {columns.titles_of([source.table for source in listed])}.{remedy}"
        )
    if unused := folder.only(tables.SUFFIXES, found.files):
        raise DataError(
            f"No known column of {unused[0]} names the files. A table needs a header and a row for each file, and "
            f"data.file_column can name that column. Its first row: {listing(tables.first_row(unused[0]))}.{remedy}"
        )
    if found.settings.label_column:
        raise DataError(f"data.label_column is given, but {found.path} holds no table.")
