"""An opened signal, whatever its format."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from misgiving.data.chunks import SignalArray
from misgiving.data.decoding.electrodes import find_channels
from misgiving.errors import DataError

BLOCK_VALUES = 1 << 21
MAX_CHANNELS = 1024
_RATES = (1, 1_000_000)
_MICROVOLTS = {"nv": 1e-3, "uv": 1.0, "μv": 1.0, "microvolt": 1.0, "mv": 1e3, "millivolt": 1e3, "v": 1e6, "volt": 1e6}


@dataclass(frozen=True)
class Recording:
    """`blocks()` yields an array for each channel, at that channel's rate. `start` is its place in its file."""

    rates: list[float]
    seconds: float
    channels: list[str] | None
    blocks: Callable[[], Iterator[Sequence[np.ndarray]]]
    start: float = 0.0


def check_rate(rate: float) -> float:
    if not _RATES[0] <= rate <= _RATES[1]:
        raise DataError(f"its sample rate of {rate:g} Hz is outside the limits of {_RATES[0]} and {_RATES[1]:,}")
    return rate


def microvolts_in(unit: str) -> float | None:
    return _MICROVOLTS.get(unit.strip().casefold().removesuffix("s"))


def of_array(array: SignalArray, channels: Sequence[str] | None = None) -> Recording:
    samples, names = array.samples, array.channels
    if channels and names:
        samples, names = samples[find_channels(tuple(names), tuple(channels))], list(channels)

    def blocks() -> Iterator[list[np.ndarray]]:
        step = BLOCK_VALUES // len(samples)
        return (list(samples[:, start : start + step]) for start in range(0, samples.shape[1], step))

    return Recording([array.sample_rate] * len(samples), samples.shape[1] / array.sample_rate, names, blocks)
