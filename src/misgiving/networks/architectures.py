"""Each network, described once as an ordinary nn.Module. Bundles name them, so their layers must not change."""

import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from misgiving.errors import ConfigError
from misgiving.nn import ELU, ReLU

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {"relu": ReLU, "elu": ELU, "gelu": nn.GELU, "silu": nn.SiLU}


@dataclass(frozen=True)
class Layout:
    """What any architecture is built from. `width` multiplies the number of filters."""

    shape: tuple[int, ...]
    classes: int
    activation: Callable[[], nn.Module]
    dropout: float
    width: float

    def filters(self, count: int) -> int:
        return max(1, round(count * self.width))

    def size_after_first_filter(self, smallest: int) -> list[int]:
        if min(self.shape[1:]) < smallest:
            raise ConfigError(f"This network needs images of at least {smallest} × {smallest}, not {self.shape[1:]}.")
        return [side - 4 for side in self.shape[1:]]


def _with_head(layers: dict[str, nn.Module], features: int, layout: Layout, dropout: float) -> nn.Module:
    layers["flatten"] = nn.Flatten()
    if dropout:
        layers["dropout"] = nn.Dropout(dropout)
    return nn.Sequential(OrderedDict(layers, linear=nn.Linear(features, layout.classes, bias=False)))


def paper_mnist(layout: Layout) -> nn.Module:
    """32 filters of 5 × 5, an activation, 2 × 2 pooling and a linear layer."""
    filters = layout.filters(32)
    positions = math.prod(side // 2 for side in layout.size_after_first_filter(6))
    conv = nn.Conv2d(layout.shape[0], filters, 5, bias=False)
    layers = {"conv1": conv, "act1": layout.activation(), "pool1": nn.MaxPool2d(2)}
    return _with_head(layers, filters * positions, layout, layout.dropout)


def paper_cifar10(layout: Layout) -> nn.Module:
    """Ten convolutions, each with an activation and batch norm; five poolings; a linear layer."""
    layers: dict[str, nn.Module] = {}
    channels, size = layout.shape[0], layout.size_after_first_filter(5)
    for index, count in enumerate((32, 32, 32, 32, 64, 64, 64, 128, 128, 128), start=1):
        kernel, padding = {1: (5, 0), 10: (1, 0)}.get(index, (3, 1))
        layers[f"conv{index}"] = nn.Conv2d(channels, layout.filters(count), kernel, padding=padding, bias=False)
        channels = layout.filters(count)
        layers[f"act{index}"] = layout.activation()
        layers[f"norm{index}"] = nn.BatchNorm2d(channels, eps=1e-4, affine=False)
        if index % 2:
            layers[f"pool{index}"] = nn.MaxPool2d(2, ceil_mode=True)
            size = [math.ceil(side / 2) for side in size]
            if index > 1 and layout.dropout:
                layers[f"dropout{index}"] = nn.Dropout(layout.dropout)
    return _with_head(layers, channels * math.prod(size), layout, dropout=0)


def mlp(layout: Layout) -> nn.Module:
    """One hidden layer of 800 units: the paper's network for Bayes by Backprop."""
    units = layout.filters(800)
    hidden = nn.Linear(math.prod(layout.shape), units, bias=False)
    layers = {"pixels": nn.Flatten(), "hidden": hidden, "act": layout.activation()}
    return _with_head(layers, units, layout, layout.dropout)


def compact(layout: Layout) -> nn.Module:
    """Three stages of two 3 × 3 convolutions, pooled after the first; then a global average and a linear layer.

    The first convolution strides over large images, to bring them down to at most 64 positions a side.
    """
    layers: dict[str, nn.Module] = {}
    channels = layout.shape[0]
    for index, count in enumerate((64, 64, 128, 128, 256, 256), start=1):
        stride = math.ceil(max(layout.shape[1:]) / 64) if index == 1 else 1
        layers[f"conv{index}"] = nn.Conv2d(channels, layout.filters(count), 2 * stride + 1, stride, stride, bias=False)
        channels = layout.filters(count)
        if index % 2:
            layers[f"pool{index}"] = nn.MaxPool2d(2, ceil_mode=True)
        layers[f"norm{index}"] = nn.BatchNorm2d(channels)
        layers[f"act{index}"] = layout.activation()
    layers["average"] = nn.AdaptiveAvgPool2d(1)
    return _with_head(layers, channels, layout, layout.dropout)


def _normed_conv(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, activation: Callable[[], nn.Module]) -> None:
        super().__init__()
        first, second = _normed_conv(inputs, outputs, 3, stride), _normed_conv(outputs, outputs, 3, 1)
        self.branch = nn.Sequential(first, activation(), second)
        self.shortcut = _normed_conv(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()
        self.act = activation()

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.branch(x) + self.shortcut(x))


def resnet18(layout: Layout) -> nn.Module:
    """ResNet-18: with a 3 × 3 stem for images up to 64 pixels, and the ImageNet stem for larger ones."""
    channels, small = layout.filters(64), max(layout.shape[1:]) <= 64
    stem = _normed_conv(layout.shape[0], channels, *((3, 1) if small else (7, 2)))
    layers = {"stem": stem, "act": layout.activation()}
    if not small:
        layers["pool"] = nn.MaxPool2d(3, 2, 1)
    for index, count in enumerate((64, 64, 128, 128, 256, 256, 512, 512), start=1):
        stride = 2 if index in (3, 5, 7) else 1
        layers[f"block{index}"] = ResidualBlock(channels, layout.filters(count), stride, layout.activation)
        channels = layout.filters(count)
    layers["average"] = nn.AdaptiveAvgPool2d(1)
    return _with_head(layers, channels, layout, layout.dropout)


ARCHITECTURES = {network.__name__: network for network in (compact, paper_mnist, paper_cifar10, mlp, resnet18)}
