"""The networks for audio and EEG. They take the waveform, and begin with a fixed spectrogram."""

import torch
from torch import nn

from misgiving.errors import ConfigError
from misgiving.networks.builder import Builder
from misgiving.nn.spectrogram import Centre, Spectrogram, mel_edges

_BELOW_RESAMPLING = 0.45  # of the sample rate: higher up, a resampler's filter would give a recording away
_MEL_BANDS, _HIGHEST_EEG, _MOST_FRAMES = 32, 100, 128
_AUDIO_FILTERS = (32, 32, 64, 64, 128, 256)


def _sample_rate(builder: Builder, least: float) -> float:
    if builder.sample_rate is None or builder.sample_rate < least:
        raise ConfigError(f"This network needs a sample rate of at least {least:,} Hz, not {builder.sample_rate}.")
    return builder.sample_rate


def _framing(builder: Builder, rate: float, seconds: float, hop: float) -> tuple[float, float, int]:
    if builder.shape[1] < (size := round(seconds * rate)):
        raise ConfigError(f"This network needs inputs of at least {seconds:g} s.")
    return rate, seconds, min(size, max(round(hop * rate), builder.shape[1] // _MOST_FRAMES))


def _mel_spectrogram(builder: Builder, floor: float, relative: bool) -> dict[str, nn.Module]:
    rate = _sample_rate(builder, least=1000)
    edges = mel_edges(60, _BELOW_RESAMPLING * rate, _MEL_BANDS)
    return {"spectrogram": Spectrogram(*_framing(builder, rate, 0.032, 0.02), edges, floor, relative)}


def audio(builder: Builder) -> nn.Module:
    """32 mel bands every 20 ms, down to 35 dB below the peak and with the sound in the middle."""
    return builder.stages(_mel_spectrogram(builder, 10**-3.5, relative=True) | {"centre": Centre()}, _AUDIO_FILTERS)


def audio_absolute(builder: Builder) -> nn.Module:
    """The usual log-mel spectrogram, which shows gain, background and padding too."""
    return builder.stages(_mel_spectrogram(builder, 1e-14, relative=False), _AUDIO_FILTERS)


def eeg(builder: Builder) -> nn.Module:
    """Each channel's power in bands of 2 Hz, eight times a second, and three convolutions along time."""
    rate = _sample_rate(builder, least=16)
    edges = torch.arange(0.0, min(_HIGHEST_EEG, _BELOW_RESAMPLING * rate), 2)
    front = Spectrogram(*_framing(builder, rate, 0.5, 0.125), edges, 1e-3, relative=False)
    layers: dict[str, nn.Module] = {"spectrogram": front, "bands": nn.Flatten(1, 2)}
    channels, filters = builder.shape[0] * (len(edges) - 2), builder.filters(64)
    for index, stride in enumerate((1, 2, 2), start=1):
        layers[f"conv{index}"] = nn.Conv1d(channels if index == 1 else filters, filters, 5, stride, 2, bias=False)
        layers |= {f"norm{index}": nn.BatchNorm1d(filters), f"act{index}": builder.activation()}
    return builder.with_head(layers | {"average": nn.AdaptiveAvgPool1d(1)}, filters)
