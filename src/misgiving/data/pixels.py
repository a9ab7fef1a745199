"""Images as tensors: their layout, scale, colour mode and size."""

import torch
import torch.nn.functional as F
from torch import Tensor

from misgiving.errors import DataError
from misgiving.utils.batches import find_not_finite

_CHANNEL_COUNTS = (1, 2, 3, 4)  # grey, grey with alpha, RGB, RGBA
_LUMA = (0.299, 0.587, 0.114)
_ROUNDING_SLACK = 1e-3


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


def find_unusable(images: Tensor) -> dict[int, str]:
    """The images that hold NaN, infinity or floats outside [0, 1], with the reason."""
    if not images.is_floating_point() or not images.numel():
        return {}
    low, high = images.amin((1, 2, 3)), images.amax((1, 2, 3))
    outside = (~((low >= -_ROUNDING_SLACK) & (high <= 1 + _ROUNDING_SLACK))).nonzero()[:, 0].tolist()
    problems = {
        row: f"wrong scale: floats must lie in [0, 1], but these run from {low[row]:g} to {high[row]:g}"
        for row in outside
    }
    return problems and problems | find_not_finite(images)


def to_unit_range(images: Tensor) -> Tensor:
    return images.float().div_(255) if images.dtype == torch.uint8 else images


def to_bytes(images: Tensor) -> Tensor:
    return images if images.dtype == torch.uint8 else images.clamp(0, 1).mul_(255).round_().to(torch.uint8)


def conform(images: Tensor, shape: tuple[int, ...]) -> Tensor:
    """N×C×H×W images in `shape`, with their dtype. Transparent parts become white, as a viewer shows them."""
    if images.shape[1:] == tuple(shape):
        return images
    values = to_unit_range(images)
    if values.shape[1] in (2, 4):
        values = torch.lerp(values.new_ones(()), values[:, :-1], values[:, -1:])
    if values.shape[1] == 3 and shape[0] == 1:
        values = (values * values.new_tensor(_LUMA).view(3, 1, 1)).sum(1, keepdim=True)
    if values.shape[2:] != tuple(shape[1:]):
        values = F.interpolate(values, shape[1:], mode="bilinear", antialias=True)
    values = values.expand(-1, shape[0], -1, -1)
    return to_bytes(values) if images.dtype == torch.uint8 else values.clamp(0, 1)
