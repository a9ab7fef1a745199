"""EDF files with a table of labelled intervals. docs/signals.md describes its columns."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from misgiving.data.chunks import UNSPLIT, Chunk, Interval, Part
from misgiving.data.decoding import edf
from misgiving.data.names import as_text, column_key, natural_key
from misgiving.data.readers import folder
from misgiving.data.readers.columns import split_named
from misgiving.data.readers.label_tables import FileIndex
from misgiving.data.readers.layout import person_among
from misgiving.data.readers.tables import Table, find_header
from misgiving.data.settings import DataSettings
from misgiving.errors import DataError

_NAMES = {
    "file": ("file", "filename", "file_name", "path", "edf", "edf_file", "recording"),
    "start": ("start", "start_time", "onset", "begin"),
    "end": ("end", "end_time", "stop", "stop_time"),
    "duration": ("duration",),
    "label": ("label", "class", "annotation", "description", "event"),
    "patient": ("patient", "patient_id", "subject", "subject_id"),
    "split": ("split",),
}
_COLUMN_OF = {alias: column for column, aliases in _NAMES.items() for alias in aliases}
_SECONDS = re.compile(r"\+?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_CLOCK = re.compile(r"(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_ROUNDING_SECONDS = 0.5


@dataclass(frozen=True)
class _Row:
    """Without an `interval`, it labels the rest of its file."""

    line: int
    file: Path
    interval: Interval | None
    label: str
    patient: str
    split: str


def _columns(keys: list[str]) -> list[str]:
    """What each column stands for, or "". Beside a column's own name, its other names are further columns."""
    words = [re.sub(r"_(s|sec|secs|seconds)$", "", key) for key in keys]
    columns = [_COLUMN_OF.get(word, "") for word in words]
    return [
        column if column == word or column not in words else "" for word, column in zip(words, columns, strict=True)
    ]


def _fit(keys: list[str]) -> int:
    """The events of one recording, as TUH and BIDS keep them beside it, name no file and are no such table."""
    columns = set(_columns(keys)) - {""}
    return len(columns) if "file" in columns and {"start", "end", "duration"} & columns else 0


def table_in(path: Path) -> Table | None:
    return find_header(path, _fit)


def _seconds(text: str, separator: str) -> float:
    if clock := _CLOCK.fullmatch(text):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    if not _SECONDS.fullmatch(text):
        raise DataError(f"'{text}' is not a time in seconds, or as H:MM:SS, from the start of the recording")
    if _MAYBE_THOUSANDS.fullmatch(text) and ("," in text or separator == ";"):
        raise DataError(f"'{text}' could hold a decimal mark or a thousands mark; write 1234, or 1.2340")
    return float(text.replace(",", "."))


class _Recordings:
    """The EDF and BDF files around a table."""

    def __init__(self, table: Path) -> None:
        self.table, self.index = table, FileIndex(folder.only(edf.SUFFIXES, list(folder.walk(table.parent))))
        self.durations: dict[Path, float] = {}

    def find(self, name: str) -> Path:
        found = [self.index.files[row] for row in self.index.meant_by(name, self.table)]
        if (direct := self.table.parent / name.replace("\\", "/")).is_file():
            found = [direct]
        if len(found) != 1:
            raise DataError(
                f"there is {'more than one' if found else 'no'} EDF file '{name}' under {self.table.parent}"
            )
        (file,) = found
        if file not in self.durations:
            try:
                self.durations[file] = edf.duration_of(file)
            except DataError as error:
                raise DataError(f"{name}: {error}") from error
        return file


def _row(line: int, cells: dict[str, str], separator: str, recordings: _Recordings) -> _Row:
    ending = "end" if "end" in cells else "duration"
    for column in ("file", "label", *(("start", ending) if cells["start"] or cells[ending] else ())):
        if not cells[column]:
            raise DataError(f"its {column} is empty")
    split = split_named(cells["split"]) if "split" in cells else UNSPLIT
    file, interval = recordings.find(cells["file"]), None
    if cells["start"]:
        start, length = _seconds(cells["start"], separator), recordings.durations[file]
        end = _seconds(cells[ending], separator) + (start if ending == "duration" else 0)
        if not start < min(end, length) or end > length + _ROUNDING_SECONDS:
            raise DataError(f"{start:g} s to {end:g} s is no interval of {file.name}, which lasts {length:g} s")
        interval = Interval(file, start, min(end, length))
    label, patient = (unicodedata.normalize("NFKC", cells.get(column, "")) for column in ("label", "patient"))
    return _Row(line, file, interval, label, patient, split)


def _rows(table: Table, recordings: _Recordings, settings: DataSettings) -> Iterator[_Row]:
    keys = table.keys
    if settings.label_column and (stated := column_key(settings.label_column)) in keys:
        keys = ["label" if key == stated else "" if key == "label" else key for key in keys]
    columns = _columns(keys)
    if not ({"file", "start", "label"} <= set(columns) and {"end", "duration"} & set(columns)):
        raise DataError(f"{table.path} needs a header with the columns file, start, end (or duration) and label.")
    if twice := [column for column in columns if column and columns.count(column) > 1]:
        raise DataError(f"{table.path} has more than one column that could be the {twice[0]}.")
    for line, cells in table.rows():
        try:
            yield _row(line, dict(zip(columns, cells, strict=True)), table.separator, recordings)
        except DataError as error:
            raise table.error(line, error) from error


def _intervals(path: Path, rows: list[_Row], duration: float) -> list[tuple[Interval, _Row]]:
    """Those of one file in time order, with the stretches between them if a row labels the rest."""
    timed = sorted(((row.interval, row) for row in rows if row.interval), key=lambda pair: pair[0].start)
    rests, file = [row for row in rows if not row.interval], rows[0].file
    clashes = [(a, b) for (first, a), (second, b) in pairwise(timed) if second.start < first.end - 1e-6]
    for a, b in [*clashes, *pairwise(rests)]:
        raise DataError(f"{path}: the intervals in lines {a.line} and {b.line} overlap.")
    for a, b in pairwise(rows):
        if (a.patient.casefold(), a.split) != (b.patient.casefold(), b.split):
            raise DataError(f"{path}: lines {a.line} and {b.line} give {file.name} different patients or splits.")
    edges = [0.0, *(time for interval, _ in timed for time in (interval.start, interval.end)), duration]
    gaps = [Interval(file, start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if end > start]
    return sorted([*timed, *((gap, rest) for rest in rests for gap in gaps)], key=lambda pair: pair[0].start)


def read(table: Table, settings: DataSettings) -> tuple[dict[str, Part], list[Path]]:
    """Also returns the recordings that it lists."""
    path = table.path
    recordings, by_file, spelling = _Recordings(path), defaultdict(list), dict[str, str]()
    for row in _rows(table, recordings, settings):
        if not row.patient and settings.rules > 1 and row.file.is_relative_to(path.parent):
            row = replace(row, patient=person_among(row.file.relative_to(path.parent).parts[:-1]))
        by_file[row.file].append(replace(row, label=spelling.setdefault(row.label.casefold(), row.label)))
    if not by_file:
        raise DataError(f"{path} lists no interval.")
    by_split: dict[str, list[tuple[Interval, _Row]]] = defaultdict(list)
    for file in sorted(by_file, key=lambda file: natural_key(str(file))):
        by_split[by_file[file][0].split] += _intervals(path, by_file[file], recordings.durations[file])
    return {split: _part(path, members) for split, members in by_split.items()}, list(by_file)


def _part(path: Path, members: list[tuple[Interval, _Row]]) -> Part:
    intervals, rows = zip(*members, strict=True)
    ids = [as_text(row.file.as_posix().removeprefix(f"{path.parent.as_posix()}/")) for row in rows]
    columns = {"patient": np.array([row.patient for row in rows])} if any(row.patient for row in rows) else {}
    chunk = Chunk(ids, intervals, np.array([row.label for row in rows]), columns)
    return Part(str(path), len(rows), lambda: iter([chunk]), labelled_by=path.name)
