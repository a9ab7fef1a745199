"""EDF and EDF+ files, through edfio, in microvolts."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from misgiving.data.chunks import Interval
from misgiving.data.decoding.recording import BLOCK_VALUES, Recording, check_rate, find_channels, microvolts_in
from misgiving.errors import DataError, MisgivingError
from misgiving.utils.console import listing
from misgiving.utils.extras import require

SUFFIXES = {".edf"}
_NOT_EEG = re.compile(r"e[ckmo]g|status|trigger|marker|event|photic|resp|^[-. ]*$", re.IGNORECASE)
_RECORD_COUNT = slice(236, 244)


def _read(path: Path) -> Any:
    edfio = require("edfio", "eeg")
    try:
        with path.open("rb") as file:
            header = file.read(256)
        if not header:
            raise DataError("the file is empty")
        with warnings.catch_warnings(action="ignore"):  # edfio would go on with what is left of a cut-off file
            edf = edfio.read_edf(path, header_encoding="latin-1")
        if edf.num_data_records < (declared := int(header[_RECORD_COUNT])):
            raise DataError(f"the file is cut off: it holds {edf.num_data_records:,} of {declared:,} data records")
        if not edf.duration > 0:
            raise DataError("the file is empty: it holds no signal")
        return edf
    except DataError:
        raise
    except OSError as error:
        raise DataError(f"unreadable file: {error.strerror}") from error
    except Exception as error:  # edfio raises whatever its parser meets
        raise DataError("not an EDF file, or its header is cut off or damaged") from error


def duration_of(path: Path) -> float:
    return _read(path).duration


def _microvolts(signal: Any) -> float | None:
    return microvolts_in(signal.physical_dimension.removeprefix("Â"))  # a µ that was written as UTF-8


def _factor(signal: Any) -> float:
    if (factor := _microvolts(signal)) is None:
        raise DataError(f"the channel {signal.label} has the unit '{signal.physical_dimension}', not nV, uV, mV or V")
    if signal.digital_min == signal.digital_max or signal.physical_min == signal.physical_max:
        raise DataError(f"the channel {signal.label} is not calibrated: its minimum equals its maximum")
    return factor


def _eeg_channels(signals: Sequence[Any]) -> list[str]:
    names = [signal.label for signal in signals if _microvolts(signal) and not _NOT_EEG.search(signal.label)]
    if not names:
        found = [f"{signal.label} ({signal.physical_dimension or 'no unit'})" for signal in signals]
        raise DataError(f"it has no EEG channel in nV, uV, mV or V, only: {listing(found) or 'annotations'}")
    return list(dict.fromkeys(names))


def open_edf(source: Path | Interval, channels: Sequence[str] | None) -> Recording:
    """By default, all channels that hold EEG. Raises DataError with the reason if it cannot be read."""
    span = source if isinstance(source, Interval) else Interval(source, 0, math.inf)
    try:
        edf = _read(span.file)
        if edf.reserved.startswith("EDF+D") and not edf.is_continuous:
            raise DataError("the recording has gaps (EDF+D), so times would be wrong; save each part as a file")
        channels = channels or _eeg_channels(edf.signals)
        places, end = find_channels(edf.labels, tuple(channels)), min(span.end, edf.duration)
        factors = [_factor(edf.signals[place]) for place in places]
        rates = [check_rate(edf.signals[place].sampling_frequency) for place in places]
        step = max(1, int(BLOCK_VALUES / sum(signal.sampling_frequency for signal in edf.signals)))
    except MisgivingError:
        raise
    except (ValueError, ZeroDivisionError) as error:  # edfio parses a header field when it is first used
        raise DataError(f"unreadable file: its EDF header is damaged ({error})") from error

    def blocks() -> Iterator[list[np.ndarray]]:
        for start in np.arange(span.start, end, step):
            signals = _read(span.file).signals  # mapped afresh, so that the pages read so far are let go
            slices = (signals[place].get_data_slice(start, min(start + step, end)) for place in places)
            yield [values * factor for values, factor in zip(slices, factors, strict=True)]

    return Recording(rates, end - span.start, list(channels), blocks, span.start)
