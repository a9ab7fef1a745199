"""EDF files with a table of labelled intervals. docs/signals.md describes its columns."""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from misgiving.data.chunks import SPLIT_NAMES, UNSPLIT, Chunk, Interval, Part
from misgiving.data.decoding import edf
from misgiving.data.names import as_text, natural_key
from misgiving.data.readers import folder
from misgiving.errors import DataError

SUFFIXES = (".csv", ".tsv")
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
_SEPARATORS, _TITLE_LINES, _LONGEST_HEADER = ",;\t|", 10, 100_000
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


def _columns(titles: list[str]) -> list[str]:
    """What each title stands for, or "". Beside a column's own name, its other names are further columns."""
    words = [re.sub(r"_(s|sec|secs|seconds)$", "", re.sub(r"[\W_]+", "_", t.casefold()).strip("_")) for t in titles]
    columns = [_COLUMN_OF.get(word, "") for word in words]
    return [
        column if column == word or column not in words else "" for word, column in zip(words, columns, strict=True)
    ]


def _header(path: Path) -> tuple[int, str, list[str]] | None:
    """The first line that names a time and one more of our columns, its separator, and its columns."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number in range(_TITLE_LINES):
            line = file.readline(_LONGEST_HEADER).replace("\0", "")
            for separator in _SEPARATORS:
                columns = _columns(next(csv.reader([line], delimiter=separator), []))
                if {"start", "end", "duration"} & set(columns) and len(set(columns) - {"", "patient", "split"}) >= 2:
                    return number, separator, columns
    return None


def is_table(file: Path) -> bool:
    return file.suffix.lower() in SUFFIXES and bool(_header(file))


def find_table(files: list[Path]) -> Path | None:
    """The table among `files`, if there is one. Other CSV files, such as results, are stray."""
    tables = list(filter(is_table, files))
    if len(tables) > 1:
        raise DataError(f"{tables[0]} and {tables[1]} both list intervals. Give the path of the one to use.")
    return tables[0] if tables else None


def _seconds(text: str, separator: str) -> float:
    if clock := _CLOCK.fullmatch(text):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    if not _SECONDS.fullmatch(text):
        raise DataError(f"'{text}' is not a time in seconds, or as H:MM:SS, from the start of the recording")
    if _MAYBE_THOUSANDS.fullmatch(text) and ("," in text or separator == ";"):
        raise DataError(f"'{text}' could hold a decimal mark or a thousands mark; write 1234, or 1.2340")
    return float(text.replace(",", "."))


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().removesuffix(".edf")


class _Recordings:
    """The EDF files around a table, by any spelling that leaves no doubt."""

    def __init__(self, root: Path) -> None:
        self.root, self.by_name = root, defaultdict[str, set[Path]](set)
        for file in folder.only(edf.SUFFIXES, list(folder.walk(root))):
            for name in (file.relative_to(root).as_posix(), file.name):
                self.by_name[_plain(name)].add(file)
        self.durations: dict[Path, float] = {}

    def find(self, name: str) -> Path:
        name = name.replace("\\", "/")
        found = self.by_name[_plain(name)]
        if (self.root / name).is_file():
            found = {self.root / name}
        if len(found) != 1:
            raise DataError(f"there is {'more than one' if found else 'no'} EDF file '{name}' under {self.root}")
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
    if "split" in cells and cells["split"].lower() not in SPLIT_NAMES:
        raise DataError(f"its split is '{cells['split']}', not train, val or test")
    file, interval = recordings.find(cells["file"]), None
    if cells["start"]:
        start, length = _seconds(cells["start"], separator), recordings.durations[file]
        end = _seconds(cells[ending], separator) + (start if ending == "duration" else 0)
        if not start < min(end, length) or end > length + _ROUNDING_SECONDS:
            raise DataError(f"{start:g} s to {end:g} s is no interval of {file.name}, which lasts {length:g} s")
        interval = Interval(file, start, min(end, length))
    split = SPLIT_NAMES[cells["split"].lower()] if "split" in cells else UNSPLIT
    label, patient = (unicodedata.normalize("NFKC", cells.get(column, "")) for column in ("label", "patient"))
    return _Row(line, file, interval, label, patient, split)


def _rows(path: Path, recordings: _Recordings) -> Iterator[_Row]:
    try:
        lines = path.read_text("utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8. Save it as CSV UTF-8.") from error
    number, separator, columns = _header(path) or (0, "", [])
    if not ({"file", "start", "label"} <= set(columns) and {"end", "duration"} & set(columns)):
        raise DataError(f"{path} needs a header with the columns file, start, end (or duration) and label.")
    if twice := [column for column in columns if column and columns.count(column) > 1]:
        raise DataError(f"{path} has more than one column that could be the {twice[0]}.")
    reader = csv.reader(lines[number + 1 :], delimiter=separator, skipinitialspace=True)
    try:
        for values in ([value.strip() for value in values] for values in reader):
            if any(values[len(columns) :]):
                raise DataError("it has more cells than the header")
            if any(values):
                cells = dict(zip(columns, values + [""] * len(columns), strict=False))
                yield _row(number + 1 + reader.line_num, cells, separator, recordings)
    except (DataError, csv.Error) as error:
        raise DataError(f"{path}, line {number + 1 + reader.line_num}: {error}.") from error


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


def read(path: Path) -> dict[str, Part]:
    recordings, by_file, spelling = _Recordings(path.parent), defaultdict(list), dict[str, str]()
    for row in _rows(path, recordings):
        by_file[row.file].append(replace(row, label=spelling.setdefault(row.label.casefold(), row.label)))
    if not by_file:
        raise DataError(f"{path} lists no interval.")
    by_split: dict[str, list[tuple[Interval, _Row]]] = defaultdict(list)
    for file in sorted(by_file, key=lambda file: natural_key(str(file))):
        by_split[by_file[file][0].split] += _intervals(path, by_file[file], recordings.durations[file])
    return {split: _part(path, members) for split, members in by_split.items()}


def _part(path: Path, members: list[tuple[Interval, _Row]]) -> Part:
    intervals, rows = zip(*members, strict=True)
    ids = [as_text(row.file.as_posix().removeprefix(f"{path.parent.as_posix()}/")) for row in rows]
    columns = {"patient": np.array([row.patient for row in rows])} if any(row.patient for row in rows) else {}
    chunk = Chunk(ids, intervals, np.array([row.label for row in rows]), columns)
    return Part(str(path), len(rows), lambda: iter([chunk]))
