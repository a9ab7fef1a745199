"""What a service keeps across restarts: its streams, its log and, if asked, its inputs."""

import csv
import io
import os
import re
import secrets
from pathlib import Path, PurePosixPath

import numpy as np
from filelock import FileLock, Timeout

from misgiving.decisions.stream import Stream
from misgiving.errors import ConfigError
from misgiving.monitor import Monitor
from misgiving.serving.files import Columns
from misgiving.serving.requests import TooLargeError
from misgiving.utils.files import remove_partial
from misgiving.utils.spreadsheet import cells_of

STREAM_NAME = r"^[a-z0-9_-]{1,64}$"  # lower case only, since some disks would take two names for one
MOST_STREAMS = 1000
_LONGEST_ROW = 1 << 20


def _locked(path: Path) -> FileLock:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise ConfigError(f"Another service holds {path}. Give each its own log and its own streams.") from error
    return lock


class Streams:
    """By name. With a `folder`, each is saved there whenever it has moved on."""

    def __init__(self, monitor: Monitor, folder: Path | None) -> None:
        self.monitor, self.folder, self._open = monitor, folder, dict[str, Stream]()
        if folder is not None:
            self._lock = _locked(folder / ".lock")
            remove_partial(folder)
            self._open = {file.stem: monitor.stream(file) for file in folder.glob("*.json")}

    def __getitem__(self, name: str) -> Stream:
        if name not in self._open:
            if len(self._open) >= MOST_STREAMS:
                raise TooLargeError(f"A service keeps up to {MOST_STREAMS:,} streams.")
            self._open[name] = self.monitor.stream()
        return self._open[name]

    def save(self, name: str) -> None:
        if self.folder is not None:
            self._open[name].save(self.folder / f"{name}.json")


class Log:
    """A CSV file with one line for each input, so that a line which a kill has cut off can be dropped."""

    def __init__(self, path: Path, titles: list[str]) -> None:
        if path.suffix.lower() != ".csv":
            raise ConfigError(f"The log must end in .csv, not {path.name}.")
        self.titles, self._lock = titles, _locked(path.with_name(f".{path.name}.lock"))
        self._file, header = path.open("a+b", buffering=0), (",".join(titles) + "\n").encode()
        self._file.seek(0)
        if not header.startswith(self._file.read(len(header))):
            raise ConfigError(f"{path} is not this service's log: it has other columns. Choose another name.")
        start = self._file.seek(max(0, path.stat().st_size - _LONGEST_ROW))
        self._file.truncate(start + self._file.read().rfind(b"\n") + 1)
        if not path.stat().st_size:
            self._file.write(header)

    def add(self, columns: Columns) -> None:
        count, text = len(columns["id"]), io.StringIO()
        cells = [cells_of(columns[title]) if title in columns else [""] * count for title in self.titles]
        rows = ([re.sub(r"[\r\n]", " ", cell) for cell in row] for row in zip(*cells, strict=True))
        csv.writer(text, lineterminator="\n").writerows(rows)
        end, content = self._file.seek(0, os.SEEK_END), text.getvalue().encode(errors="replace")
        if self._file.write(content) != len(content):
            self._file.truncate(end)
            raise OSError("the log's disk is full")


def keep(folder: Path, name: str, content: bytes) -> str:
    """Stores an input under a new name, and returns that."""
    suffix = PurePosixPath(name).suffix.lower()
    kept = secrets.token_hex(12) + (suffix if re.fullmatch(r"\.[a-z0-9]{1,8}", suffix) else "")
    (folder / kept).write_bytes(content)
    return kept


def constant(value: str, count: int) -> np.ndarray:
    return np.full(count, value, object)
