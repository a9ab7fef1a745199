"""A run folder, as far as reading it goes. It needs no model; docs/formats.md describes its files."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa

from misgiving.errors import DataError
from misgiving.runs.migrations import FORMAT, RENAMED_METRICS, migrated
from misgiving.runs.record import RunRecord

RECORD, CONFIG, FAILURE = "run.json", "config.yaml", "failed.txt"
SCORES, CALIBRATION, METRICS = "scores.parquet", "calibration.parquet", "metrics.csv"
GALLERY, STREAMS, BUNDLE, REPORT, FIGURES = "gallery.npz", "streams.npz", "bundle", "report.html", "figures"
LEFT_OUT, TABLES = "left_out.csv", "tables"
UNFINISHED = "It was killed before it had finished, or is still running."
_MEASURED = (CONFIG, SCORES, CALIBRATION, METRICS, GALLERY, STREAMS, BUNDLE, RECORD)
_RESULTS = (REPORT, FIGURES, TABLES, LEFT_OUT, *_MEASURED)
_EARLIER = "earlier"


@dataclass(frozen=True)
class Run:
    folder: Path

    @cached_property
    def record(self) -> RunRecord:
        stored = self._read(RECORD, lambda path: json.loads(path.read_bytes()))
        if stored["format"] > FORMAT:
            raise DataError(f"{self.folder} has format {stored['format']}, but this misgiving reads up to {FORMAT}.")
        return self._read(RECORD, lambda _: RunRecord.model_validate(migrated(stored["format"], stored)))

    @property
    def config(self) -> dict[str, Any]:
        return self.record.config

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self._read(SCORES, pd.read_parquet)

    def scores_of(self, sets: list[str], columns: list[str], file: str = SCORES) -> pd.DataFrame:
        """A part of a score table. It is not kept, since a sweep has many."""
        return self._read(file, lambda path: pd.read_parquet(path, columns=columns, filters=[("set", "in", sets)]))

    @cached_property
    def metrics(self) -> pd.DataFrame:
        options = {"keep_default_na": False, "na_values": {"value": [""]}, "dtype": {"set": str, "note": str}}
        table = self._read(METRICS, lambda path: pd.read_csv(path, **options))
        return table.replace({"metric": RENAMED_METRICS}).drop_duplicates(["set", "detector", "metric"])

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        return self._read(name, lambda path: dict(np.load(path)))

    def is_finished(self, key: str) -> bool:
        """Whether the folder holds all that the job with this key measured. Its report may still be missing."""
        missing = [name for name in _MEASURED if not (self.folder / name).exists()]
        if missing not in ([], [BUNDLE]) or self.record.key != key:
            return False
        return not missing or self.config["scores_only"]

    def set_aside(self) -> Path | None:
        """Move any results into a new subfolder, so that a new job does not overwrite them."""
        found = [self.folder / name for name in _RESULTS if (self.folder / name).exists()]
        if not found:
            return None
        # Named after the file that moves last, so that a move which was cut short ends in the same place.
        written = datetime.fromtimestamp(found[-1].stat().st_mtime)
        target = self.folder / _EARLIER / f"{written:%Y-%m-%d_%H-%M-%S.%f}"
        target.mkdir(parents=True, exist_ok=True)
        for path in found:
            path.rename(target / path.name)
        return target

    def _read(self, name: str, reader: Callable[[Path], Any]) -> Any:
        try:
            return reader(self.folder / name)
        except FileNotFoundError as error:
            raise DataError(f"{self.folder} is not a finished run: it has no {name}.") from error
        except (OSError, ValueError, EOFError, BadZipFile, pa.ArrowException) as error:
            raise DataError(f"{self.folder / name} is truncated or damaged: {error}") from error


def _walk(folder: Path) -> Iterator[Path]:
    if (folder / RECORD).exists() or (folder / FAILURE).exists():
        yield folder
    elif folder.is_dir():
        for child in sorted(folder.iterdir(), key=lambda path: (len(path.name.split("_")[0]), path.name)):
            if child.name != _EARLIER and not child.is_symlink():
                yield from _walk(child)


def find_runs(folder: Path) -> tuple[list[Run], dict[Path, str]]:
    """The finished runs in or under `folder`, and the failed ones with their causes."""
    found = list(_walk(folder))
    failed = {path: (path / FAILURE).read_text("utf-8").splitlines()[0] for path in found if (path / FAILURE).exists()}
    return [Run(path) for path in found if path not in failed], failed
