"""Files whose labels come from their folders or from tables, and which of the two decides."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from misgiving.data.chunks import Part
from misgiving.data.groups import names_people
from misgiving.data.readers import columns, folder, label_tables, tables
from misgiving.data.readers.found_files import Listing
from misgiving.data.readers.label_tables import FileIndex, FileTable
from misgiving.data.readers.layout import Entries, ids_of, only_store_files, places_of
from misgiving.errors import DataError
from misgiving.utils.console import listing

if TYPE_CHECKING:
    from misgiving.inputs import InputKind

_TOO_FEW = "a table that labels under half of the files in the class folders"


def read(found: Listing, kind: type[InputKind], files: list[Path], is_table: bool) -> dict[str, Part]:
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
        columns.agreed(
            [(t.table, t.file) for t in listed if settings.file_column], settings.file_column, "data.file_column"
        )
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
    return Entries.unlabelled(root, files).parts()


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
