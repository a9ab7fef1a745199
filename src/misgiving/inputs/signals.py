"""What audio and EEG share."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from misgiving.data.chunks import Part
from misgiving.data.decoding.recording import Recording
from misgiving.data.decoding.resampling import loudest, resampled, windows
from misgiving.data.readers import npz
from misgiving.data.settings import DataSettings
from misgiving.errors import ConfigError, DataError
from misgiving.inputs import signal_corruptions
from misgiving.inputs.augmentation import Augmentation, equalise, erase, warp
from misgiving.inputs.base import InputKind, Problems
from misgiving.utils.batches import as_tensor, find_not_finite
from misgiving.utils.console import listing

MAX_VALUES = 1 << 24
LOWEST_AUDIO_RATE = 6000  # an array with a lower one holds EEG
PICTURE_HEIGHT, PICTURE_WIDTH = 128, 192
_OTHER_RATE = 1.15


@dataclass(frozen=True)
class Signals(InputKind):
    """`shape` is channels, samples. The `channels` may have names."""

    sample_rate: float
    channels: list[str] | None = None

    highest_default_rate: ClassVar[float]
    least_range: ClassVar[float]  # from trough to peak
    if_below_least_range: ClassVar[str]
    corruptions = signal_corruptions.CORRUPTIONS
    timed = True
    subfolders_may_be_classes = False  # the same speakers say every word

    @property
    def seconds(self) -> float:
        return self.shape[1] / self.sample_rate

    @property
    def least_seconds(self) -> float:
        raise NotImplementedError

    @classmethod
    def open(cls, source: Any, channels: Sequence[str] | None) -> AbstractContextManager[Recording]:
        raise NotImplementedError

    @classmethod
    def default_seconds(cls, lengths: list[float]) -> float:
        raise NotImplementedError

    def is_one_piece(self, seconds: float, in_time_order: bool) -> bool:
        """Or else a recording of this length is cut into windows."""
        raise NotImplementedError

    def check_batch(self, x: Tensor, sample_rate: float) -> Tensor:
        """N×C×T signals with the model's channels. Raises DataError if their length will not do at that rate."""
        raise NotImplementedError

    @classmethod
    def from_data(cls, part: Part, settings: DataSettings) -> Self:
        """The commonest rate, and the first recording's channels."""
        recordings, problems = [], []
        for name, source in part.sample():
            try:
                with cls.open(source, settings.channels) as recording:
                    recordings.append(replace(recording, blocks=lambda: iter([])))  # which may hold its samples
            except DataError as error:  # decoding names all such files later
                problems.append(f"{part.origin}, input {name}: {error}.")
        if not recordings:
            raise DataError(next(iter(problems), f"{part.origin} is empty."))
        usual_rate = Counter(max(recording.rates) for recording in recordings).most_common(1)[0][0]
        rate = settings.sample_rate or min(usual_rate, cls.highest_default_rate)
        seconds = settings.seconds or cls.default_seconds([recording.seconds for recording in recordings])
        shape = len(recordings[0].rates), round(seconds * rate)
        if math.prod(shape) > MAX_VALUES:
            raise ConfigError(f"An input of {shape[0]} × {shape[1]:,} samples is over the limit of {MAX_VALUES:,}.")
        if settings.channels and len(settings.channels) != shape[0]:
            raise ConfigError(
                f"data.channels has {len(settings.channels)} names, but {part.origin} names none of its own."
            )
        return cls(shape, float(rate), settings.channels or recordings[0].channels)

    @classmethod
    def array_reader(cls, key: str, arrays: npz.Arrays) -> Callable[[np.ndarray], Any]:
        return npz.signal_reader(key, arrays)

    def is_long_enough(self, seconds: float) -> bool:
        return seconds >= self.least_seconds - 1 / self.sample_rate

    def check_length(self, seconds: float) -> None:
        if not self.is_long_enough(seconds):
            raise DataError(f"too short: it lasts {seconds:.3g} s, and the model needs {self.least_seconds:.3g} s")

    def pieces(self, source: Any, in_time_order: bool) -> Iterator[tuple[float, np.ndarray]]:
        channels, length = self.shape
        with self.open(source, self.channels) as recording:
            if len(recording.rates) != channels:
                names = f" ({listing(recording.channels)}); choose with --channels" if recording.channels else ""
                raise DataError(f"the model's channel count is {channels}, but it has {len(recording.rates)}{names}")
            self.check_length(recording.seconds)
            blocks = resampled(recording.blocks(), recording.rates, self.sample_rate)
            if self.is_one_piece(recording.seconds, in_time_order):
                start, clip = loudest(blocks, length)
                yield recording.start + start / self.sample_rate, clip
            else:
                for index, window in enumerate(windows(blocks, length)):
                    yield recording.start + index * self.seconds, window

    def stack(self, inputs: list[Any]) -> Tensor:
        return torch.from_numpy(np.stack(inputs))

    def is_one(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == 1 or (len(shape) == 2 and shape[0] <= max(2, self.shape[0]))

    def admit(self, batch: Any, sample_rate: float | None = None) -> tuple[Tensor, Problems]:
        """From N×T or N×C×T signals, a list of clips of any lengths, or one clip of one channel."""
        pieces = [as_tensor(clip)[None] for clip in batch] if isinstance(batch, list) else [as_tensor(batch)]
        x = torch.cat([self._conformed(piece, sample_rate) for piece in pieces])
        return x, self.problems(x)

    def problems(self, x: Tensor) -> Problems:
        return find_not_finite(x) | self.without_signal(x)

    def blank(self, decoded: Tensor) -> Problems:
        """A monitor rejects flat signals unseen, so they must not set its thresholds."""
        return self.without_signal(decoded)

    def has_signal(self, x: Tensor) -> Tensor:
        """NaN counts as one here, since it has a reason of its own."""
        return ~((x.amax(2) - x.amin(2)).amax(1) < self.least_range)

    def without_signal(self, x: Tensor) -> Problems:
        rows = (~self.has_signal(x)).nonzero()[:, 0].tolist()
        return dict.fromkeys(rows, f"the signal is {self.if_below_least_range}")

    def wrong_shape(self, x: Tensor) -> DataError:
        return DataError(f"The model takes inputs × {self.shape[0]} channels × samples, not {tuple(x.shape)}.")

    def _conformed(self, given: Tensor, sample_rate: float | None) -> Tensor:
        x = (given.reshape(-1, 1, given.shape[-1]) if given.dim() in (1, 2) else given).float()
        if x.dim() != 3 or max(2, x.shape[1]) >= x.shape[2]:
            raise self.wrong_shape(given)
        as_it_is = x.shape[2] == self.shape[1] and sample_rate in (None, self.sample_rate)
        if not as_it_is and (sample_rate is None or not sample_rate > 0):
            raise DataError(
                f"The model takes {self.shape[1]:,} samples at {self.sample_rate:g} Hz. For {x.shape[2]:,}, "
                "state their sample_rate."
            )
        x = self.check_batch(x, rate := sample_rate or self.sample_rate)
        if as_it_is:
            return x
        signals = (resampled([row], [rate] * len(row), self.sample_rate) for row in x.cpu().numpy())
        return torch.from_numpy(np.stack([loudest(blocks, self.shape[1])[1] for blocks in signals]))

    def network_options(self) -> dict[str, Any]:
        return {"sample_rate": self.sample_rate}

    def augment(self, decoded: Tensor, settings: Augmentation, generator: torch.Generator) -> Tensor:
        x = warp(decoded, settings.warp, generator) if settings.warp else decoded
        x = equalise(x, settings.equalise, generator) if settings.equalise else x
        return erase(x, settings.erase, x.mean(2, keepdim=True), generator) if settings.erase else x

    def controls(self) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
        return {"resampled": self._via_another_rate}

    def _via_another_rate(self, signal: np.ndarray) -> np.ndarray:
        rate, other, count = self.sample_rate, self.sample_rate * _OTHER_RATE, len(signal)
        there = resampled([signal], [rate] * count, other)
        return loudest(resampled(there, [other] * count, rate), self.shape[1])[1]

    def without_offset(self, x: Tensor) -> Tensor:
        """An electrode's constant offset is no signal."""
        return x - x.mean(2, keepdim=True)
