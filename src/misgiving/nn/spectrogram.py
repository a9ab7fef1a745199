"""The fixed first layer of the networks for signals. It is differentiable, so attacks reach the waveform."""

import math

import torch
from torch import Tensor, nn


def _triangles(frequencies: Tensor, edges: Tensor) -> Tensor:
    """Bands × frequencies. Each band peaks at one edge, ends at its neighbours, and has weights that sum to 1."""
    rising = (frequencies - edges[:-2, None]) / (edges[1:-1] - edges[:-2])[:, None]
    falling = (edges[2:, None] - frequencies) / (edges[2:] - edges[1:-1])[:, None]
    weights = torch.minimum(rising, falling).clamp_min(0)
    return weights / weights.sum(1, keepdim=True).clamp_min(1e-12)


class Spectrogram(nn.Module):
    """N×C×T signals to N×C×bands×frames of log power. A constant offset has no effect.

    What lies below the `floor` is silence. If the power is `relative` to the signal's loudest band and frame,
    neither gain, nor padding, nor a quiet background can be seen.
    """

    window: Tensor
    bands: Tensor

    def __init__(
        self, sample_rate: float, frame_seconds: float, hop: int, edges: Tensor, floor: float, relative: bool
    ) -> None:
        super().__init__()
        self.hop, self.floor, self.relative, size = hop, floor, relative, round(frame_seconds * sample_rate)
        self.register_buffer("window", torch.hann_window(size) * (2 / size))
        self.register_buffer("bands", _triangles(torch.fft.rfftfreq(size, 1 / sample_rate), edges).T.contiguous())

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            frames = x.unfold(2, len(self.window), self.hop)
            spectrum = torch.fft.rfft((frames - frames.mean(3, keepdim=True)) * self.window)
            power = ((spectrum.real.square() + spectrum.imag.square()) @ self.bands).transpose(2, 3)
            if not self.relative:
                return (power + self.floor).log() / 4
            share = power / (power.amax((1, 2, 3), keepdim=True) + 1e-20)
            return (share * (1 / self.floor)).log1p() / 4


class Centre(nn.Module):
    """Rolls a spectrogram in time until its sound is in the middle, so that its place in the clip cannot be seen."""

    def forward(self, x: Tensor) -> Tensor:
        frames = torch.arange(x.shape[3], device=x.device)
        weights = x.pow(4).sum((1, 2), keepdim=True) + 1e-12  # the loud part decides, not the background
        shift = (weights * frames).sum(3, keepdim=True) / weights.sum(3, keepdim=True) - (len(frames) - 1) / 2
        before = (frames + shift.floor().long()).expand_as(x)
        # Between two frames, so that rounding cannot make it jump.
        return torch.lerp(x.gather(3, before % len(frames)), x.gather(3, (before + 1) % len(frames)), shift % 1)


def mel_edges(low: float, high: float, bands: int) -> Tensor:
    return 700 * torch.linspace(math.log1p(low / 700), math.log1p(high / 700), bands + 2).expm1()
