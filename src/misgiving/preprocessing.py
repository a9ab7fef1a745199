"""Batches of inputs as tensors: their layout, their scale and, for images, their colour mode and size."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from misgiving.errors import DataError

_CHANNEL_COUNTS = (1, 2, 3, 4)  # grey, grey with alpha, RGB, RGBA
_LUMA = (0.299, 0.587, 0.114)
_ROUNDING_SLACK = 1e-3
_POSITIONS_AT_ONCE = 1 << 17  # activations of a batch this large stay near the processor's cache
_SAMPLES_IN_A_POSITION = 8  # a network for signals strides from its first layer on


def inputs_at_once(shape: tuple[int, ...]) -> int:
    """A good batch size for evaluating inputs of `shape`, channels first."""
    positions = math.prod(shape[1:]) // (_SAMPLES_IN_A_POSITION if len(shape) == 2 else 1)
    return min(512, max(8, _POSITIONS_AT_ONCE // max(1, positions)))


def are_signals(x: Tensor) -> bool:
    return x.dim() == 3


def value_range(x: Tensor) -> Tensor | float:
    """The unit of noise and attacks: the pixel range, or each signal's own range from trough to peak."""
    return x.amax((1, 2), True) - x.amin((1, 2), True) if are_signals(x) else 1.0


def without_offset(x: Tensor) -> Tensor:
    """What counts as signal in a signal-to-noise ratio. An electrode's constant offset does not."""
    return x - x.mean(2, keepdim=True) if are_signals(x) else x


def network_inputs(inputs: Tensor) -> Tensor:
    """Floats, in the memory format that the networks are fastest in."""
    layout = torch.contiguous_format if are_signals(inputs) else torch.channels_last
    return to_unit_range(inputs).contiguous(memory_format=layout)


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


def find_unusable(inputs: Tensor, pixels: bool = True) -> dict[int, str]:
    """The rows that hold NaN or infinity or, if they are to be `pixels`, floats outside [0, 1]; with the reason."""
    if not inputs.is_floating_point() or not inputs.numel():
        return {}
    rows = inputs.reshape(len(inputs), -1)
    low, high = rows.amin(1), rows.amax(1)
    broken = ~(low.isfinite() & high.isfinite())
    problems = dict.fromkeys(broken.nonzero().flatten().tolist(), "the input holds NaN or infinity")
    if pixels:
        for row in (~broken & ((low < -_ROUNDING_SLACK) | (high > 1 + _ROUNDING_SLACK))).nonzero().flatten().tolist():
            problems[row] = f"wrong scale: floats must lie in [0, 1], but these run from {low[row]:g} to {high[row]:g}"
    return problems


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
