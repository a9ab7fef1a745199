"""The networks for audio and EEG. Both take the waveform, and begin with a fixed spectrogram."""

import torch
from torch import nn

from misgiving.errors import ConfigError
from misgiving.networks.layout import Layout
from misgiving.nn.spectrogram import Spectrogram, mel_edges

_BELOW_RESAMPLING = 0.45  # of the sample rate: higher up, a resampler's filter would give a recording away
_MEL_BANDS, _AUDIO_DEPTH = 32, 35.0
_HIGHEST_EEG = 100  # Hz
_MOST_FRAMES = 128


def _front(layout: Layout, frame: float, hop: float, edges: torch.Tensor, depth: float | None) -> nn.Module:
    assert layout.sample_rate is not None
    if layout.shape[1] < round(frame * layout.sample_rate) or len(edges) < 3:
        raise ConfigError(f"This network needs inputs of at least {frame:g} s, sampled at 10 Hz or more.")
    step = max(round(hop * layout.sample_rate), layout.shape[1] // _MOST_FRAMES)
    return Spectrogram(layout.sample_rate, frame, min(step, round(frame * layout.sample_rate)), edges, depth)


def audio(layout: Layout) -> nn.Module:
    """32 mel bands every 20 ms, and six convolutions as in `compact`."""
    edges = mel_edges(60, _BELOW_RESAMPLING * (layout.sample_rate or 0), _MEL_BANDS)
    layers, channels = {"spectrogram": _front(layout, 0.032, 0.02, edges, _AUDIO_DEPTH)}, layout.shape[0]
    for index, count in enumerate((32, 32, 64, 64, 128, 256), start=1):
        layers |= layout.unit(str(index), channels, layout.filters(count), pool=bool(index % 2))
        channels = layout.filters(count)
    return layout.with_head(layers | {"average": nn.AdaptiveAvgPool2d(1)}, channels)


def eeg(layout: Layout) -> nn.Module:
    """Each channel's power in bands of 2 Hz, eight times a second, and three convolutions along time."""
    edges = torch.arange(0.0, min(_HIGHEST_EEG, _BELOW_RESAMPLING * (layout.sample_rate or 0)), 2)
    layers = {"spectrogram": _front(layout, 0.5, 0.125, edges, None), "bands": nn.Flatten(1, 2)}
    channels = layout.shape[0] * (len(edges) - 2)
    for index, stride in enumerate((1, 2, 2), start=1):
        layers[f"conv{index}"] = nn.Conv1d(channels, channels := layout.filters(64), 5, stride, 2, bias=False)
        layers |= {f"norm{index}": nn.BatchNorm1d(channels), f"act{index}": layout.activation()}
    return layout.with_head(layers | {"average": nn.AdaptiveAvgPool1d(1)}, channels)
