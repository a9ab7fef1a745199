"""From a signal in any format to the clips or windows that a model takes."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np

from misgiving.data.chunks import Interval, SignalArray, Source
from misgiving.data.decoding.audio import open_audio
from misgiving.data.decoding.edf import open_edf
from misgiving.data.decoding.recording import BLOCK_VALUES, Recording, find_channels
from misgiving.data.names import listing
from misgiving.errors import DataError
from misgiving.forms import Kind, Waveforms
from misgiving.waveforms import loudest, resampled, windows

_WINDOWS_IN_A_CLIP = 2


def _of_array(array: SignalArray, kind: Kind, channels: Sequence[str] | None) -> Recording:
    samples, names = array.samples, array.channels
    if kind == "audio":
        samples, names = samples.mean(0, keepdims=True), None
    elif channels and names:
        samples, names = samples[find_channels(tuple(names), tuple(channels))], list(channels)

    def blocks() -> Iterator[list[np.ndarray]]:
        step = BLOCK_VALUES // len(samples)
        return (list(samples[:, start : start + step]) for start in range(0, samples.shape[1], step))

    return Recording([array.sample_rate] * len(samples), samples.shape[1] / array.sample_rate, names, blocks)


def open_signal(source: Source, kind: Kind, channels: Sequence[str] | None) -> AbstractContextManager[Recording]:
    if isinstance(source, SignalArray):
        return nullcontext(_of_array(source, kind, channels))
    if isinstance(source, Interval) or (kind == "eeg" and isinstance(source, Path)):
        return nullcontext(open_edf(source, channels))
    return open_audio(source)


def cut(source: Source, form: Waveforms, in_time_order: bool) -> Iterator[tuple[float, np.ndarray]]:
    """Start times and inputs. EEG gives all its windows, and so does long audio that is followed `in_time_order`."""
    channels, length = form.shape
    with open_signal(source, form.kind, form.channels) as recording:
        if len(recording.rates) != channels:
            names = f" ({listing(recording.channels)}); choose with --channels" if recording.channels else ""
            raise DataError(f"the model's channel count is {channels}, but it has {len(recording.rates)}{names}")
        form.check_length(recording.seconds)
        blocks = resampled(recording.blocks(), recording.rates, form.sample_rate)
        is_clip = not in_time_order or recording.seconds < _WINDOWS_IN_A_CLIP * form.seconds
        if is_clip if form.kind == "audio" else recording.seconds * form.sample_rate < length + 1:
            start, clip = loudest(blocks, length)
            yield recording.start + start / form.sample_rate, clip
        else:
            yield from ((recording.start + i * form.seconds, x) for i, x in enumerate(windows(blocks, length)))
