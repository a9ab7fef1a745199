"""Random changes to a batch of training inputs. None of them is a corruption that results are measured on."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

_STRONGEST_BLEND = 0.45
_TILES_A_SIDE, _MOST_TILES = 14, 0.3


def crop_and_flip(images: Tensor, reach: int, flip: bool, generator: torch.Generator) -> Tensor:
    """Move each N×H×W×C image by up to `reach` pixels over black, and mirror half of them if `flip`."""
    count, height, width, _ = images.shape
    padded = F.pad(images, (0, 0, reach, reach, reach, reach))
    top, left = torch.randint(2 * reach + 1, (2, count), generator=generator)
    images = padded.unfold(1, height, 1).unfold(2, width, 1)[torch.arange(count), top, left].movedim(1, -1)
    if flip:
        mirrored = torch.rand(count, generator=generator) < 0.5
        images[mirrored] = images[mirrored].flip(2)
    return images


def erase(inputs: Tensor, side: float, fill: Tensor | float, generator: torch.Generator) -> Tensor:
    """Fill a box, or a stretch of a signal, of the share `side` of each axis. It may lie partly outside."""
    sizes, inside = inputs.shape[2:], torch.ones((), dtype=torch.bool)
    centres = torch.rand(len(sizes), len(inputs), 1, *[1] * len(sizes), generator=generator)
    places = torch.meshgrid(*(torch.linspace(0, 1, size) for size in sizes), indexing="ij")
    for place, centre in zip(places, centres, strict=True):
        inside = inside & ((place - centre).abs() < side / 2)
    return torch.where(inside, fill, inputs)


def mix(images: Tensor, share: float, generator: torch.Generator) -> Tensor:
    """Blend the `share` of the images with a fainter other one, and paste small tiles of a third over as many."""
    count, _, *sides = images.shape
    chosen = torch.rand(2, count, 1, 1, 1, generator=generator) < share
    faintness, density = chosen * torch.rand(chosen.shape, generator=generator)
    blended = torch.lerp(images, images.roll(1, 0), _STRONGEST_BLEND * faintness)
    tiles = torch.rand(count, 1, _TILES_A_SIDE, _TILES_A_SIDE, generator=generator) < _MOST_TILES * density
    moved = blended.roll([2, *(int(torch.randint(side, (), generator=generator)) for side in sides)], (0, 2, 3))
    return torch.where(F.interpolate(tiles.float(), sides) > 0, moved, blended)


def _between_plus_and_minus(limit: float, count: int, generator: torch.Generator) -> Tensor:
    return limit * (2 * torch.rand(count, 1, 1, generator=generator) - 1)


def warp(signals: Tensor, share: float, generator: torch.Generator) -> Tensor:
    """Play N×C×T signals up to `share` faster or slower, and move them by up to that share of their length."""
    count, _, length = signals.shape
    speed, move = (_between_plus_and_minus(share, count, generator) for _ in range(2))
    times = torch.linspace(-1, 1, length) * (1 + speed) + 2 * move
    grid = torch.stack([times, torch.zeros_like(times)], 3)
    return F.grid_sample(signals.unsqueeze(2), grid, padding_mode="reflection", align_corners=True).squeeze(2)


def equalise(signals: Tensor, decibels: float, generator: torch.Generator) -> Tensor:
    """Filter each signal by a smooth curve with knots of up to ± `decibels`, as another microphone would."""
    spectrum = torch.fft.rfft(signals)
    knots = _between_plus_and_minus(decibels, 5 * len(signals), generator).view(-1, 1, 5)
    gain = F.interpolate(knots * (math.log(10) / 20), spectrum.shape[2], mode="linear", align_corners=True).exp()
    return torch.fft.irfft(spectrum * gain, signals.shape[2])


@dataclass(frozen=True)
class Augmentation:
    """`crop`, `flip` and `mix` are for images, `warp` and `equalise` for signals, and `erase` for both."""

    crop: int = 0
    flip: bool = False
    erase: float = 0.0
    warp: float = 0.0
    equalise: float = 0.0
    mix: float = 0.0
