"""EDF and BDF files, through edfio, in microvolts."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from misgiving.data.chunks import Interval
from misgiving.data.decoding.electrodes import eeg_among, find_channels
from misgiving.data.decoding.recording import BLOCK_VALUES, Recording, check_rate, microvolts_in
from misgiving.errors import DataError, MisgivingError
from misgiving.utils.console import listing
from misgiving.utils.extras import require

SUFFIXES = {".edf", ".bdf"}
MAX_RECORD_BYTES = 2**30
_HEADER_BYTES, _RECORD_COUNT, _RECORD_SECONDS, _SIGNAL_COUNT = (
    slice(184, 192),
    slice(236, 244),
    slice(244, 252),
    slice(252, 256),
)
_BYTES_BEFORE_SAMPLE_COUNTS = 216  # for each signal


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # edfio warns that a piece of a file is not the whole
            yield
    except MisgivingError:
        raise
    except OSError as error:
        raise DataError(f"unreadable file: {error.strerror}") from error
    except Exception as error:  # edfio raises whatever its parser meets, and parses a field when it is first used
        raise DataError("not an EDF or BDF file, or its header is cut off or damaged") from error


class _File:
    """Hands edfio a few data records at a time, since it would read a BDF file whole."""

    def __init__(self, path: Path) -> None:
        self.path, self.edfio = path, require("edfio", "eeg")
        with _parsing(), path.open("rb") as file:
            if not (start := file.read(256)):
                raise DataError("the file is empty")
            signals, self.is_bdf = int(start[_SIGNAL_COUNT]), start[0] == 0xFF
            self.header = start + file.read(int(start[_HEADER_BYTES]) - 256)
            counts = self.header[256 + _BYTES_BEFORE_SAMPLE_COUNTS * signals :]
            self.record_bytes = (3 if self.is_bdf else 2) * sum(int(counts[8 * i : 8 * i + 8]) for i in range(signals))
            self.count = (path.stat().st_size - len(self.header)) // self.record_bytes
            self.record_seconds, declared = float(start[_RECORD_SECONDS]), int(start[_RECORD_COUNT])
        if self.record_bytes > MAX_RECORD_BYTES:
            raise DataError(f"one of its data records is over the limit of {MAX_RECORD_BYTES >> 30} GiB")
        if self.count < declared:
            raise DataError(f"the file is cut off: it holds {self.count:,} of {declared:,} data records")
        if not self.duration > 0:
            raise DataError("the file is empty: it holds no signal")

    @property
    def duration(self) -> float:
        return self.count * self.record_seconds

    @property
    def records_at_once(self) -> int:
        return max(1, 2 * BLOCK_VALUES // self.record_bytes)

    def records(self, first: int, count: int) -> Any:
        with self.path.open("rb") as file:
            file.seek(len(self.header) + first * self.record_bytes)
            content = self.header + file.read(min(count, self.count - first) * self.record_bytes)
        return (self.edfio.read_bdf if self.is_bdf else self.edfio.read_edf)(content, header_encoding="latin-1")

    def is_continuous(self) -> bool:
        step = self.records_at_once
        return all(self.records(first, step + 1).is_continuous for first in range(0, self.count, step))


def duration_of(path: Path) -> float:
    return _File(path).duration


def _microvolts(signal: Any) -> float | None:
    return microvolts_in(signal.physical_dimension.removeprefix("Â"))  # a µ that was written as UTF-8


def _factor(signal: Any) -> float:
    if (factor := _microvolts(signal)) is None:
        raise DataError(f"the channel {signal.label} has the unit '{signal.physical_dimension}', not nV, uV, mV or V")
    if signal.digital_min == signal.digital_max or signal.physical_min == signal.physical_max:
        raise DataError(f"the channel {signal.label} is not calibrated: its minimum equals its maximum")
    return factor


def _eeg_channels(signals: Sequence[Any]) -> list[str]:
    if not (names := eeg_among([signal.label for signal in signals if _microvolts(signal)])):
        found = [f"{signal.label} ({signal.physical_dimension or 'no unit'})" for signal in signals]
        raise DataError(f"it has no EEG channel in nV, uV, mV or V, only: {listing(found) or 'annotations'}")
    return names


def _samples(signal: Any, factor: float, first_record: int, start: float, end: float) -> np.ndarray:
    """Those of a few records that lie from `start` to `end` seconds into the file."""
    passed, rate = first_record * signal.samples_per_data_record, signal.sampling_frequency
    values = signal.data[max(0, round(start * rate) - passed) : max(0, round(end * rate) - passed)]
    return values if factor == 1 else values * factor


def open_edf(source: Path | Interval, channels: Sequence[str] | None) -> Recording:
    """By default, all channels that hold EEG. Raises DataError with the reason if it cannot be read."""
    span = source if isinstance(source, Interval) else Interval(source, 0, math.inf)
    file = _File(span.file)
    with _parsing():
        edf = file.records(0, 1)
        if edf.reserved[3:5] == "+D" and not file.is_continuous():
            raise DataError("the recording has gaps (EDF+D), so times would be wrong; save each part as a file")
        channels = channels or _eeg_channels(edf.signals)
        places, end = find_channels(edf.labels, tuple(channels)), min(span.end, file.duration)
        factors = [_factor(edf.signals[place]) for place in places]
        rates = [check_rate(edf.signals[place].sampling_frequency) for place in places]

    def blocks() -> Iterator[list[np.ndarray]]:
        seconds, step = file.record_seconds, file.records_at_once
        last = min(file.count, math.ceil(end / seconds))
        for first in range(int(span.start / seconds), last, step):
            with _parsing():
                signals = file.records(first, min(step, last - first)).signals
                block = [
                    _samples(signals[place], factor, first, span.start, end)
                    for place, factor in zip(places, factors, strict=True)
                ]
            yield block

    return Recording(rates, end - span.start, list(channels), blocks, span.start)
