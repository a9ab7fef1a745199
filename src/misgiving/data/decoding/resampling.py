"""Brings signals that arrive in blocks to a model's sample rate and length, in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import soxr

Block = Sequence[np.ndarray] | np.ndarray


def resampled(blocks: Iterable[Block], rates: Sequence[float], target: float) -> Iterator[np.ndarray]:
    """Channels × samples at the `target` rate. A block holds an array for each channel, at that channel's rate."""
    if all(rate == target for rate in rates):
        yield from (np.asarray(block, np.float32) for block in blocks)
        return
    channels = [_Resampler(rate, target) for rate in rates]
    for block in blocks:
        for channel, samples in zip(channels, block, strict=True):
            channel.add(samples)
        yield _ready(channels)
    for channel in channels:
        channel.finish()
    yield _ready(channels)


class _Resampler:
    def __init__(self, rate: float, target: float) -> None:
        self.stream, self.waiting = soxr.ResampleStream(rate, target, 1), np.zeros(0, np.float32)
        self.offset: float | None = None

    def add(self, samples: np.ndarray, last: bool = False) -> None:
        if self.offset is None:  # the filter takes zeros beyond both ends, so a constant offset would ring there
            self.offset = float(samples.mean()) if len(samples) else 0.0
        converted = self.stream.resample_chunk(np.asarray(samples - self.offset, np.float32), last)
        self.waiting = np.concatenate([self.waiting, converted + np.float32(self.offset)])

    def finish(self) -> None:
        self.add(np.zeros(0), last=True)


def _ready(channels: list[_Resampler]) -> np.ndarray:
    count = min(len(channel.waiting) for channel in channels)
    block = np.stack([channel.waiting[:count] for channel in channels])
    for channel in channels:
        channel.waiting = channel.waiting[count:]
    return block


def windows(blocks: Iterable[np.ndarray], length: int) -> Iterator[np.ndarray]:
    """One after the other. A shorter rest is left out."""
    rest = None
    for block in blocks:
        if rest is not None and rest.shape[1]:  # only the window across the seam is copied
            missing = length - rest.shape[1]
            rest, block = np.concatenate([rest, block[:, :missing]], 1), block[:, missing:]
            if rest.shape[1] < length:
                continue
            yield rest
        whole = block.shape[1] - block.shape[1] % length
        yield from (block[:, start : start + length] for start in range(0, whole, length))
        rest = block[:, whole:]


def loudest(blocks: Iterable[np.ndarray], length: int) -> tuple[int, np.ndarray]:
    """The stretch of `length` samples with the most energy, and its start. A shorter signal is padded on both sides."""
    best, most, passed, rest = None, -np.inf, 0, None
    for block in blocks:
        rest = block if rest is None else np.concatenate([rest, block], 1)
        if rest.shape[1] > length or (rest.shape[1] == length and passed):
            sums = np.append(0, np.square(rest, dtype=np.float64).sum(0).cumsum())
            energies = np.nan_to_num(sums[length:] - sums[:-length], nan=np.inf)  # a NaN must stay in sight
            # The middle of a plateau, so that a word between stretches of silence is centred.
            ties = np.flatnonzero(energies >= 0.999 * energies.max())
            start = int(ties[0] if np.isnan(sums[-1]) else ties[len(ties) // 2])
            if energies[start] > most:
                best, most = (passed + start, rest[:, start : start + length]), energies[start]
            passed, rest = passed + len(energies), rest[:, len(energies) :]
    if best is not None:
        return best
    assert rest is not None
    missing = length - rest.shape[1]
    if not missing:
        return 0, rest
    # Padded with its own mean: zeros beside an offset would sound like two clicks.
    return 0, np.pad(rest, [(0, 0), (missing // 2, missing - missing // 2)], "mean")
