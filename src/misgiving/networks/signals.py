"""The networks for audio and EEG. Both take the waveform, and begin with a fixed spectrogram."""

import torch
from torch import nn

from misgiving.errors import ConfigError
from misgiving.networks.layout import Layout
from misgiving.nn.spectrogram import Centre, Spectrogram, mel_edges

_BELOW_RESAMPLING = 0.45  # of the sample rate: higher up, a resampler's filter would give a recording away
_MEL_BANDS, _AUDIO_DEPTH = 32, 35.0
_HIGHEST_EEG = 100  # Hz
_MOST_FRAMES = 128


def _front(layout: Layout, frame: float, hop: float, edges: torch.Tensor, depth: float | None) -> nn.Module:
    rate = layout.sample_rate
    assert rate is not None
    if layout.shape[1] < (size := round(frame * rate)):
        raise ConfigError(f"This network needs inputs of at least {frame:g} s.")
    return Spectrogram(rate, frame, min(size, max(round(hop * rate), layout.shape[1] // _MOST_FRAMES)), edges, depth)


def _sample_rate(layout: Layout, least: float) -> float:
    if layout.sample_rate is None or layout.sample_rate < least:
        raise ConfigError(f"This network needs a sample rate of at least {least:,} Hz, not {layout.sample_rate}.")
    return layout.sample_rate


def audio(layout: Layout) -> nn.Module:
    """32 mel bands every 20 ms, with the sound in the middle, and six convolutions as in `compact`."""
    edges = mel_edges(60, _BELOW_RESAMPLING * _sample_rate(layout, least=1000), _MEL_BANDS)
    layers = {"spectrogram": _front(layout, 0.032, 0.02, edges, _AUDIO_DEPTH), "centre": Centre()}
    channels = layout.shape[0]
    for index, count in enumerate((32, 32, 64, 64, 128, 256), start=1):
        layers |= layout.unit(str(index), channels, layout.filters(count), pool=bool(index % 2))
        channels = layout.filters(count)
    return layout.with_head(layers | {"average": nn.AdaptiveAvgPool2d(1)}, channels)


def eeg(layout: Layout) -> nn.Module:
    """Each channel's power in bands of 2 Hz, eight times a second, and three convolutions along time."""
    edges = torch.arange(0.0, min(_HIGHEST_EEG, _BELOW_RESAMPLING * _sample_rate(layout, least=16)), 2)
    layers = {"spectrogram": _front(layout, 0.5, 0.125, edges, None), "bands": nn.Flatten(1, 2)}
    channels = layout.shape[0] * (len(edges) - 2)
    for index, stride in enumerate((1, 2, 2), start=1):
        layers[f"conv{index}"] = nn.Conv1d(channels, channels := layout.filters(64), 5, stride, 2, bias=False)
        layers |= {f"norm{index}": nn.BatchNorm1d(channels), f"act{index}": layout.activation()}
    return layout.with_head(layers | {"average": nn.AdaptiveAvgPool1d(1)}, channels)
