"""Images as tensors: their layout, scale, colour mode and size."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from misgiving.errors import ConfigError, DataError
from misgiving.utils.batches import find_not_finite

_CHANNEL_COUNTS = (1, 2, 3, 4)  # grey, grey with alpha, RGB, RGBA
_LUMA = (0.299, 0.587, 0.114)
_OVERSHOOT = 0.1  # that bicubic resizing or faint noise leaves beyond [0, 1]
_PROBE_SIZE = (320, 256)


@dataclass(frozen=True)
class Framing:
    """How an image is brought to a size. `crop` is the share of its shorter side to keep; None squeezes it whole."""

    crop: float | None = None
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"

    def resize(self, images: Tensor, sides: tuple[int, ...]) -> Tensor:
        scaled = sides
        if self.crop is not None:
            shorter = int(max(sides) / min(1.0, self.crop))
            # A very long image would be scaled far beyond the part that is kept.
            images = _centre(images, [min(side, 4 * min(images.shape[2:])) for side in images.shape[2:]])
            scaled = tuple(side * shorter // min(images.shape[2:]) for side in images.shape[2:])
        return _centre(F.interpolate(images, scaled, mode=self.interpolation, antialias=True), list(sides))


def _centre(images: Tensor, sides: list[int]) -> Tensor:
    top, left = (round((whole - part) / 2) for whole, part in zip(images.shape[2:], sides, strict=True))
    return images[:, :, top : top + sides[0], left : left + sides[1]]


SQUEEZED = Framing()


@dataclass(frozen=True)
class Normalisation:
    """What a network gets in place of pixels in [0, 1]: (pixel − mean) / deviation, by channel."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    @classmethod
    def of(cls, transform: Callable[[Image.Image], Any], mode: str = "RGB") -> tuple[Normalisation, tuple[int, ...]]:
        """That of a `transform`, from what it makes of plain images; and the shape of its results."""
        probes = [transform(Image.new(mode, _PROBE_SIZE, colour)) for colour in ("black", "white", "#333333", "red")]
        if not all(isinstance(probe, Tensor) and probe.dim() == 3 and len(probe) in (1, 3) for probe in probes):
            raise ConfigError("The preprocessing must turn an image into a tensor of channels × height × width.")
        black, white, grey, red = (probe.flatten(1).double().median(1).values for probe in probes)
        if not ((white > black).all() and torch.allclose((grey - black) / (white - black), grey * 0 + 0.2, atol=1e-3)):
            raise ConfigError(
                "The preprocessing must scale pixels by fixed means and deviations. Move any other step into the "
                "network's forward method."
            )
        if (red - black).argmax() != 0:
            raise ConfigError("The preprocessing reorders the colours. Move that step into the network.")
        deviation = 1 / (white - black)
        return cls(tuple((-black * deviation).tolist()), tuple(deviation.tolist())), tuple(probes[0].shape)

    def apply(self, images: Tensor) -> Tensor:
        return (images - _by_channel(self.mean, images)) / _by_channel(self.deviation, images)

    def undo(self, values: Tensor) -> Tensor:
        return values * _by_channel(self.deviation, values) + _by_channel(self.mean, values)


USUAL_NORMALISATIONS = {
    "normalised as for ImageNet": Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "scaled to [−1, 1]": Normalisation((0.5,), (0.5,)),
}


def _by_channel(values: tuple[float, ...], like: Tensor) -> Tensor:
    return like.new_tensor(values).view(-1, 1, 1)


def channels_first(images: Tensor) -> Tensor:
    """N×C×H×W from N×H×W, N×H×W×C or N×C×H×W, as uint8 or float32."""
    if images.is_floating_point():
        images = images.float()
    elif images.dtype != torch.uint8:
        raise DataError(f"Images must be uint8, or floats in [0, 1]; these are {str(images.dtype).split('.')[1]}.")
    if images.dim() == 3:
        return images.unsqueeze(1)
    if images.dim() == 4 and (images.shape[1] in _CHANNEL_COUNTS) != (images.shape[3] in _CHANNEL_COUNTS):
        return images if images.shape[1] in _CHANNEL_COUNTS else images.permute(0, 3, 1, 2)
    raise DataError(f"Cannot tell images from the shape {tuple(images.shape)}: use N×H×W, N×H×W×C or N×C×H×W.")


def in_range(images: Tensor) -> Tensor:
    return (images.amin((1, 2, 3)) >= -_OVERSHOOT) & (images.amax((1, 2, 3)) <= 1 + _OVERSHOOT)


def find_unusable(images: Tensor) -> dict[int, str]:
    """The images that hold NaN, infinity or floats outside [0, 1], with the reason."""
    if not images.is_floating_point() or not images.numel():
        return {}
    problems = {
        row: "wrong scale: floats must lie in [0, 1], but these run from {:g} to {:g}".format(*images[row].aminmax())
        for row in (~in_range(images)).nonzero()[:, 0].tolist()
    }
    return problems and problems | find_not_finite(images)


def to_unit_range(images: Tensor) -> Tensor:
    return images.float().div_(255) if images.dtype == torch.uint8 else images


def to_bytes(images: Tensor) -> Tensor:
    return images if images.dtype == torch.uint8 else images.clamp(0, 1).mul_(255).round_().to(torch.uint8)


def conform(images: Tensor, shape: tuple[int, ...], framing: Framing = SQUEEZED) -> Tensor:
    """N×C×H×W images in `shape`, with their dtype. Transparent parts become white, as a viewer shows them."""
    if images.shape[1:] == tuple(shape):
        return images
    values = to_unit_range(images)
    if values.shape[1] in (2, 4):
        values = torch.lerp(values.new_ones(()), values[:, :-1], values[:, -1:])
    if values.shape[1] == 3 and shape[0] == 1:
        values = (values * values.new_tensor(_LUMA).view(3, 1, 1)).sum(1, keepdim=True)
    if values.shape[2:] != tuple(shape[1:]):
        values = framing.resize(values, tuple(shape[1:]))
    values = values.expand(-1, shape[0], -1, -1)
    return to_bytes(values) if images.dtype == torch.uint8 else values.clamp(0, 1)
