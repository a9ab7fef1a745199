"""Windows of EEG, in microvolts."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from misgiving.data.chunks import Chunk, Interval, Part, SignalArray
from misgiving.data.decoding import edf
from misgiving.data.decoding.recording import Recording, of_array
from misgiving.data.examples import WINDOW_MARK, LeftOut
from misgiving.data.readers import intervals, npz, tables
from misgiving.data.readers.found_files import Listing
from misgiving.errors import DataError
from misgiving.inputs.signals import LOWEST_AUDIO_RATE, PICTURE_HEIGHT, PICTURE_WIDTH, Signals
from misgiving.utils.console import listing

_DEFAULT_SECONDS = 5.0
_MOST_TRACES = 4
_INK, _PAPER = 30, 244


@dataclass(frozen=True)
class EEG(Signals):
    """A recording is cut into consecutive windows, and never padded."""

    name = "eeg"
    suffixes = edf.SUFFIXES
    expected_files = "EDF or BDF files"
    labels_come_from = "class folders, a table of intervals (file, start, end, label), or an array y"
    if_mostly_blank = " An .npz file can state its `unit`."
    networks = ("eeg", "audio", "audio_absolute")
    group_title = "patient"
    windowed = True
    highest_default_rate = 256
    least_range, if_below_least_range = 0.01, "flat, or not in microvolts"

    def __str__(self) -> str:
        names = f" ({', '.join(self.channels)})" if self.channels else ""
        return f"windows of {self.shape[0]}-channel EEG{names}, {self.seconds:.3g} s long at {self.sample_rate:g} Hz"

    @property
    def least_seconds(self) -> float:
        return self.seconds

    @classmethod
    def is_held_by(cls, file: Path) -> bool:
        if file.suffix.lower() in tables.SUFFIXES:
            return intervals.table_in(file) is not None
        return 0 < npz.sample_rate_of(file) < LOWEST_AUDIO_RATE

    @classmethod
    def read_own_layout(cls, found: Listing) -> dict[str, Part]:
        """In scoring, a table of intervals in a folder is a stray file."""
        if found.path.is_dir() and not found.labelled:
            return {}
        if len(listed := dict(found.usable_tables(intervals.table_in))) > 1:
            raise DataError(f"{listing(list(map(str, listed)))} all list intervals. Give the path of the one to use.")
        if not listed:
            return {}
        parts, recordings = intervals.read(next(iter(listed.values())), found.settings)
        found.take([*listed, *recordings])
        found.skipped |= dict.fromkeys(cls.files_among(found.files), "not in the table of intervals")
        return parts

    @classmethod
    def open(cls, source: Any, channels: Sequence[str] | None) -> AbstractContextManager[Recording]:
        if isinstance(source, SignalArray):
            return nullcontext(of_array(source, channels))
        if not isinstance(source, Path | Interval):
            raise DataError("EEG is read from EDF files and arrays, not from Parquet")
        return nullcontext(edf.open_edf(source, channels))

    @classmethod
    def default_seconds(cls, lengths: list[float]) -> float:
        return min(_DEFAULT_SECONDS, float(np.median(lengths)))

    def is_one_piece(self, seconds: float, in_time_order: bool) -> bool:
        return seconds * self.sample_rate < self.shape[1] + 1

    def check_batch(self, x: Tensor, sample_rate: float) -> Tensor:
        if x.shape[1] != self.shape[0]:
            raise self.wrong_shape(x)
        if abs((seconds := x.shape[2] / sample_rate) - self.seconds) > 1 / min(sample_rate, self.sample_rate):
            raise DataError(f"The model takes windows of {self.seconds:.4g} s, not {seconds:.4g} s.")
        return x

    def input_id(self, source_id: str, start: float) -> str:
        return f"{source_id}{WINDOW_MARK}{start:.2f}"

    def without_inputs(self, chunk: Chunk) -> dict[int, LeftOut]:
        """Tables of events often list a few intervals that hold no whole window."""
        cause = f"too short for a window of {self.seconds:.3g} s, which data.seconds sets"
        return {
            row: LeftOut(f"{source.file.name} at {source.start:g} s", cause)
            for row, source in enumerate(chunk.inputs)
            if isinstance(source, Interval) and not self.is_long_enough(source.end - source.start)
        }

    def with_channels(self, names: list[str]) -> Self:
        return replace(self, channels=names) if len(names) == self.shape[0] else super().with_channels(names)

    def pictures(self, decoded: Tensor) -> np.ndarray:
        """The first channels, one below the other, each at its own scale."""
        x = decoded[:, :_MOST_TRACES]
        x = F.interpolate(x, max(x.shape[2], 4 * PICTURE_WIDTH + 1), mode="linear")
        low, high = x.aminmax(dim=2, keepdim=True)
        rows = PICTURE_HEIGHT // x.shape[1]
        y = ((high - x) / (high - low).clamp_min(1e-12) * (rows - 5) + 2).round()
        pairs = torch.maximum(y[..., 1:], y[..., :-1]), -torch.minimum(y[..., 1:], y[..., :-1])  # joins the samples
        bottom, top = (F.adaptive_max_pool1d(values, PICTURE_WIDTH).unsqueeze(2) for values in pairs)
        place = torch.arange(rows).view(-1, 1)
        inked = (place <= bottom) & (place >= -top)
        return torch.where(inked, _INK, _PAPER).to(torch.uint8).flatten(1, 2).unsqueeze(3).numpy()
