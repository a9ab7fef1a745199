"""Tables that give files their labels, splits and further columns."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath

from misgiving.data.chunks import SUBFOLDER
from misgiving.data.names import column_key, split_words
from misgiving.data.readers import columns
from misgiving.data.readers.folder import walk
from misgiving.data.readers.layout import Entries, folders_of, ids_of, person_among, splits_named
from misgiving.data.readers.tables import Table, find_header
from misgiving.data.settings import DataSettings
from misgiving.errors import DataError
from misgiving.utils.console import listing

_ROWS_LOOKED_AT = 200


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class FileIndex:
    """Files by any spelling that leaves no doubt: in any letter case, without the extension, or by the path's end."""

    def __init__(self, files: list[Path]) -> None:
        self.files, self._by_stem = files, defaultdict[str, list[int]](list)
        for row, file in enumerate(files):
            self._by_stem[_plain(file.stem)].append(row)
        self._by_folder: dict[str, dict[str, list[int]]] = {}

    def find(self, name: str, table: Path) -> list[int]:
        """The rows of the files that match best."""
        *folders, last = _plain(name).replace("\\", "/").split("/")
        stem, _, suffix = last.rpartition(".")
        if not (rows := self._named(last, folders)):
            rows = self._named(stem, folders)
            rows = [row for row in rows if self.files[row].suffix.casefold() == f".{suffix}"] or rows
        if len(rows) < 2:
            return rows
        beside = table.parent / PurePosixPath(name.replace("\\", "/"))
        likeness = [self._likeness(self.files[row], folders, beside, table) for row in rows]
        best = max(likeness)
        return [row for row, value in zip(rows, likeness, strict=True) if value == best]

    def meant_by(self, name: str, table: Path) -> list[int]:
        """Those of them that also lie where the name says."""
        return [row for row in self.find(name, table) if self._is_at(row, name)]

    def _named(self, stem: str, folders: list[str]) -> list[int]:
        """Many patients' folders may each hold a file of one name."""
        rows = self._by_stem.get(stem, [])
        if len(rows) < 2 or not folders:
            return rows
        if stem not in self._by_folder:
            self._by_folder[stem] = defaultdict(list)
            for row in rows:
                self._by_folder[stem][_plain(self.files[row].parent.name)].append(row)
        return self._by_folder[stem].get(folders[-1], rows)

    @staticmethod
    def _likeness(file: Path, folders: list[str], beside: Path, table: Path) -> tuple[bool, bool, int, bool]:
        pairs = zip(reversed(folders), map(_plain, reversed(file.parts[:-1])), strict=False)
        shared = next((count for count, (one, other) in enumerate(pairs) if one != other), len(folders))
        split = split_words(table.stem)[0]
        in_split = split is not None and split in splits_named(set(file.parts[len(table.parts) - 1 : -1])).values()
        return file == beside, file.parent == beside.parent, shared, in_split

    def _is_at(self, row: int, name: str) -> bool:
        """False if the name has a folder, and the file lies in another while such a folder exists."""
        folder = _plain(PurePosixPath(name.replace("\\", "/")).parent.name)
        return not folder or folder == _plain(self.files[row].parent.name) or folder not in self.folders

    @cached_property
    def folders(self) -> set[str]:
        return {_plain(name) for name in {file.parts[-2] for file in self.files if len(file.parts) > 1}}


@dataclass(frozen=True)
class FileTable:
    """A table with the places of its columns. `share_found` is that of its first rows whose files are there."""

    table: Table
    file: int
    label: int | None
    split: int | None
    share_found: float

    @classmethod
    def of(cls, path: Path, index: FileIndex, settings: DataSettings, labelled: bool = True) -> FileTable | None:
        """None unless one of its columns names some of the files."""
        if (table := header_with_files(path, settings)) is None:
            return None
        stated = column_key(settings.file_column or "")
        places = [place for place, key in enumerate(table.keys) if key == stated and key]
        places = places or [table.keys.index(key) for key in columns.FILES if key in table.keys]
        # A download may hold only some of a table's files.
        named = (cells for _, cells in table.rows() if any(index.find(cells[place], path) for place in places))
        if not (sample := list(islice(named, _ROWS_LOOKED_AT))):
            return None
        file = max(places, key=lambda place: sum(bool(index.find(cells[place], path)) for cells in sample))
        if table.keys[file] in columns.VAGUE_FILES and table.keys[file] != stated:
            _refuse_rival(table, file, sample, index)
        top = [bool(index.find(cells[file], path)) for _, cells in islice(table.rows(), _ROWS_LOOKED_AT)]
        label = columns.find(table, columns.LABELS, settings.label_column, "data.label_column") if labelled else None
        return cls(table, file, label, columns.find_split(table), sum(top) / len(top))

    def with_one_hot_label(self) -> FileTable:
        if self.label is not None or (table := columns.with_one_hot_label(self.table)) is None:
            return self
        file = table.titles.index(self.table.titles[self.file])
        return FileTable(table, file, len(table.titles) - 1, columns.find_split(table), self.share_found)

    def candidates(self, index: FileIndex) -> Iterator[tuple[int, list[str], list[int]]]:
        """Each line with its cells, and the rows of the files that it could mean."""
        for line, cells in self.table.rows():
            yield line, cells, index.meant_by(cells[self.file], self.table.path)

    def listed(self, index: FileIndex, splits: list[str]) -> Iterator[tuple[int, list[str], int | None]]:
        """The same with one row or none. Test files are often numbered as the training files are."""
        is_for_training = self.split is None and split_words(self.table.path.stem)[0] in ("train", "val")
        for line, cells, rows in self.candidates(index):
            if is_for_training and not {"/", "\\"} & set(cells[self.file]):
                rows = [row for row in rows if splits[row] != "test"]
            if len(rows) > 1:
                choices = listing([str(index.files[row]) for row in rows], 3)
                raise self.table.error(line, f"'{cells[self.file]}' could be any of {choices}; give its path")
            yield line, cells, rows[0] if rows else None


def _refuse_rival(table: Table, file: int, sample: list[list[str]], index: FileIndex) -> None:
    """A row's number can match a file's by chance, while another column has the true name."""
    for place, title in enumerate(table.titles):
        others = sum(
            index.find(cells[place], table.path) not in ([], index.find(cells[file], table.path))
            for cells in sample
            if _has_suffix(cells[place])
        )
        if 2 * others > len(sample):
            raise DataError(
                f"In {table.path}, the columns {table.titles[file]} and {title} name different files. "
                "Name one as data.file_column."
            )


def _has_suffix(name: str) -> bool:
    return PurePosixPath(name).suffix[1:2].isalpha()


def header_with_files(path: Path, settings: DataSettings) -> Table | None:
    files = columns.flat([columns.FILES], settings.file_column)
    known = files | columns.flat(columns.LABELS, settings.label_column)
    return find_header(path, lambda keys: len(known.intersection(keys)) * bool(files.intersection(keys)))


def files_around(path: Path, settings: DataSettings) -> list[Path]:
    """Those in a table's folder, and those elsewhere that it names by a path."""
    table, found = header_with_files(path, settings), []
    known = columns.flat([columns.FILES], settings.file_column)
    places = [place for place, key in enumerate(table.keys if table else []) if key in known]
    for _, cells in table.rows() if table else []:
        names = (cells[place].replace("\\", "/") for place in places)
        found += [
            Path(os.path.normpath(path.parent / name))
            for name in names
            if name.startswith(("../", "/")) or name[1:3] == ":/"
        ]
    inside = path.parent.resolve()
    outside = [file for file in dict.fromkeys(found) if file.is_file() and not file.resolve().is_relative_to(inside)]
    return [*walk(path.parent), *outside]


def apply(
    entries: Entries, tables: list[FileTable], index: FileIndex, left_out: dict[str, str], decisive: bool
) -> list[FileTable]:
    """Write what the tables say into `entries`. Returns those that were used.

    Unless it is `decisive`, a table of a few files, such as the doubtful ones, does not replace class folders.
    """
    listed = [list(table.listed(index, entries.splits)) for table in tables]
    labelled = {
        row for table, rows in zip(tables, listed, strict=True) if table.label is not None for _, _, row in rows
    }
    in_classes = sum(map(bool, entries.labels)) if len(set(entries.labels) - {""}) > 1 else 0
    relabel = bool(labelled) and (decisive or 2 * len(labelled - {None}) >= in_classes)
    by_folder = entries.labels
    entries.labels = [""] * len(entries.files) if relabel else by_folder
    used, said_by = [], dict[int, str]()
    for table, rows in zip(tables, listed, strict=True):
        if relabel or table.label is None:
            used.append(table)
            _write(entries, table, rows, said_by, left_out)
    if any(new and new.casefold() != old.casefold() for old, new in zip(by_folder, entries.labels, strict=True)):
        entries.columns[SUBFOLDER] = [person_among(folders) for folders in folders_of(entries.root, entries.files)]
    return used


def _write(
    entries: Entries,
    source: FileTable,
    rows: list[tuple[int, list[str], int | None]],
    said_by: dict[int, str],
    left_out: dict[str, str],
) -> None:
    table, (name,) = source.table, ids_of(entries.root, [source.table.path])
    split = split_words(table.path.stem)[0]
    further = table.further_columns(source.file, source.label, source.split)
    for key in further:
        entries.columns.setdefault(key, [""] * len(entries.files))
    for line, cells, row in rows:
        if row is None:
            left_out[f"{cells[source.file] or 'no name'} ({name}, line {line})"] = "listed, but there is no such file"
            continue
        label = "" if source.label is None else columns.label_in(table, source.label, line, cells[source.label])
        if label and entries.labels[row] and label.casefold() != entries.labels[row].casefold():
            raise table.error(
                line,
                f"it labels {cells[source.file]} '{label}', but {said_by[row]} says '{entries.labels[row]}'. "
                "Each file needs one label; of several tables, data.path can name one",
            )
        if label:
            entries.labels[row], said_by[row] = label, name
        if source.split is not None:
            entries.splits[row] = columns.split_in(table, line, cells[source.split])
        elif split and (entries.splits[row] != "test" or split == "test"):
            entries.splits[row] = split
        for key, place in further.items():
            entries.columns[key][row] = cells[place]
    if (names := table.class_names(source.label)) is not None:
        entries.names = names
