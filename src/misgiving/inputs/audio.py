"""Clips of sound, in one channel."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from misgiving.data.chunks import SignalArray
from misgiving.data.decoding import audio
from misgiving.data.decoding.recording import Recording, of_array
from misgiving.data.readers import npz
from misgiving.inputs.signals import LOWEST_AUDIO_RATE, PICTURE_HEIGHT, PICTURE_WIDTH, Signals
from misgiving.nn.spectrogram import Spectrogram, mel_edges

_SHORTEST_SECONDS, _LONGEST_DEFAULT_SECONDS = 0.1, 10.0
_WINDOWS_IN_A_CLIP = 2
_ENDLESS = 1e6  # seconds, for a long file that does not state its length
_TRIMMED_ENERGY = 0.0005  # at each end
_MARGIN_SECONDS = 0.05
_SPEAKER = re.compile(r"(\w+)_nohash_\d+|\d_([a-z]+)_\d+", re.IGNORECASE)


@dataclass(frozen=True)
class Audio(Signals):
    """A shorter clip is padded, and of a longer one the loudest stretch is taken."""

    name = "audio"
    suffixes = audio.SUFFIXES
    expected_files = "sound files or Parquet files"
    networks = ("audio", "audio_absolute", "eeg")
    group_title = "speaker"
    highest_default_rate = 16_000
    least_range, if_below_least_range = 1e-30, "silent"

    def __str__(self) -> str:
        return f"clips, {self.seconds:.3g} s long at {self.sample_rate:g} Hz"

    @property
    def least_seconds(self) -> float:
        return min(_SHORTEST_SECONDS, self.seconds)

    @classmethod
    def is_held_by(cls, file: Path) -> bool:
        if file.suffix.lower() == ".parquet":
            from misgiving.data.readers import parquet  # pyarrow is slow to import

            return [name.lower() for name in parquet.file_columns(file)] == ["audio"]
        return npz.sample_rate_of(file) >= LOWEST_AUDIO_RATE

    @classmethod
    def group_in(cls, input_id: str) -> str:
        """The speaker, from a file name in the style of Speech Commands or FSDD."""
        named = _SPEAKER.fullmatch(PurePath(input_id).stem)
        return (named[1] or named[2]) if named else ""

    @classmethod
    def open(cls, source: Any, channels: Sequence[str] | None) -> AbstractContextManager[Recording]:
        if isinstance(source, SignalArray):
            return nullcontext(of_array(replace(source, samples=source.samples.mean(0, keepdims=True), channels=None)))
        return audio.open_audio(source)

    @classmethod
    def default_seconds(cls, lengths: list[float]) -> float:
        """What 95% of the clips fit into."""
        return min(
            _LONGEST_DEFAULT_SECONDS,
            max(_SHORTEST_SECONDS, math.ceil(10 * np.quantile(np.minimum(lengths, _ENDLESS), 0.95)) / 10),
        )

    def is_one_piece(self, seconds: float, in_time_order: bool) -> bool:
        return not in_time_order or seconds < _WINDOWS_IN_A_CLIP * self.seconds

    def check_batch(self, x: Tensor, sample_rate: float) -> Tensor:
        self.check_length(x.shape[2] / sample_rate)
        return x.mean(1, keepdim=True)

    def controls(self) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
        return super().controls() | {"trimmed": self._trimmed}

    def _trimmed(self, signal: np.ndarray) -> np.ndarray:
        """Cut down to its sound, and padded at the end."""
        energy = np.square(signal - signal.mean(), dtype=np.float64).sum(0).cumsum()
        first, last = energy.searchsorted([_TRIMMED_ENERGY * energy[-1], (1 - _TRIMMED_ENERGY) * energy[-1]])
        margin = round(_MARGIN_SECONDS * self.sample_rate)
        sound = signal[:, max(0, first - margin) : last + margin]
        return np.pad(sound, [(0, 0), (0, self.shape[1] - sound.shape[1])], "mean")

    def pictures(self, decoded: Tensor) -> np.ndarray:
        """Spectrograms."""
        from matplotlib import colormaps  # slow to import, and scoring does not need it

        hop, edges = max(1, self.shape[1] // PICTURE_WIDTH), mel_edges(60, self.sample_rate / 2, 48)
        power = Spectrogram(self.sample_rate, 0.032, hop, edges, 1e-6, relative=True)(decoded)
        power = F.interpolate(power, (PICTURE_HEIGHT, PICTURE_WIDTH), mode="bilinear")[:, 0]
        return colormaps["magma"]((power / power.max().clamp_min(1e-6)).flip(1).numpy(), bytes=True)[..., :3]
