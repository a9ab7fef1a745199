"""The networks for images."""

import math
from collections import OrderedDict
from collections.abc import Callable

from torch import Tensor, nn

from misgiving.errors import ConfigError
from misgiving.networks.builder import Builder
from misgiving.nn.standardising import LocalContrast

_COMPACT_FILTERS = (64, 64, 128, 128, 256, 256)


def _size_after_first_filter(builder: Builder, smallest: int) -> list[int]:
    if min(builder.shape[1:]) < smallest:
        raise ConfigError(f"This network needs images of at least {smallest} × {smallest}, not {builder.shape[1:]}.")
    return [side - 4 for side in builder.shape[1:]]


def _first_stride(builder: Builder) -> int:
    """It brings a large image down to at most 64 positions a side."""
    return math.ceil(max(builder.shape[1:]) / 64)


def paper_mnist(builder: Builder) -> nn.Module:
    """32 filters of 5 × 5, an activation, 2 × 2 pooling and a linear layer."""
    filters = builder.filters(32)
    positions = math.prod(side // 2 for side in _size_after_first_filter(builder, 6))
    conv = nn.Conv2d(builder.shape[0], filters, 5, bias=False)
    layers = {"conv1": conv, "act1": builder.activation(), "pool1": nn.MaxPool2d(2)}
    return builder.with_head(layers, filters * positions)


def paper_cifar10(builder: Builder) -> nn.Module:
    """Ten convolutions, each with an activation and batch norm; five poolings; a linear layer."""
    layers: dict[str, nn.Module] = {}
    channels, size = builder.shape[0], _size_after_first_filter(builder, 5)
    for index, count in enumerate((32, 32, 32, 32, 64, 64, 64, 128, 128, 128), start=1):
        kernel, padding = {1: (5, 0), 10: (1, 0)}.get(index, (3, 1))
        layers[f"conv{index}"] = nn.Conv2d(channels, builder.filters(count), kernel, padding=padding, bias=False)
        channels = builder.filters(count)
        layers[f"act{index}"] = builder.activation()
        layers[f"norm{index}"] = nn.BatchNorm2d(channels, eps=1e-4, affine=False)
        if index % 2:
            layers[f"pool{index}"] = nn.MaxPool2d(2, ceil_mode=True)
            size = [math.ceil(side / 2) for side in size]
            if index > 1 and builder.dropout:
                layers[f"dropout{index}"] = nn.Dropout(builder.dropout)
    return builder.with_head(layers, channels * math.prod(size), dropout=False)


def mlp(builder: Builder) -> nn.Module:
    """One hidden layer of 800 units: the paper's network for Bayes by Backprop."""
    units = builder.filters(800)
    hidden = nn.Linear(math.prod(builder.shape), units, bias=False)
    return builder.with_head({"pixels": nn.Flatten(), "hidden": hidden, "act": builder.activation()}, units)


def compact(builder: Builder) -> nn.Module:
    """Three stages of two 3 × 3 convolutions, pooled after the first; then a global average and a linear layer."""
    return builder.stages({}, _COMPACT_FILTERS, _first_stride(builder))


def contours(builder: Builder) -> nn.Module:
    """`compact` on the local contrast, with first filters of 5 × 5. Brightness and haze do not reach it."""
    stride = _first_stride(builder)
    network = builder.stages({"contrast": LocalContrast()}, _COMPACT_FILTERS, stride)
    network.conv1 = nn.Conv2d(builder.shape[0], builder.filters(64), 2 * stride + 3, stride, stride + 1, bias=False)
    return network


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def resnet9(builder: Builder) -> nn.Module:
    """Four widening convolutions, all but the first pooled, with a residual pair after each of the last two."""
    channels = builder.filters(32)
    layers = builder.unit("1", builder.shape[0], channels, _first_stride(builder))
    for index, count in enumerate((64, 128, 256), start=2):
        layers |= builder.unit(str(index), channels, builder.filters(count), pool=True)
        channels = builder.filters(count)
        if index > 2:
            pair = builder.unit("1", channels, channels) | builder.unit("2", channels, channels)
            layers[f"pair{index}"] = Residual(OrderedDict(pair))
    return builder.with_head(layers | {"average": nn.AdaptiveAvgPool2d(1)}, channels)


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


def resnet18(builder: Builder) -> nn.Module:
    """ResNet-18: with a 3 × 3 stem for images up to 64 pixels, and the ImageNet stem for larger ones."""
    channels, small = builder.filters(64), max(builder.shape[1:]) <= 64
    stem = _normed_conv(builder.shape[0], channels, *((3, 1) if small else (7, 2)))
    layers = {"stem": stem, "act": builder.activation()}
    if not small:
        layers["pool"] = nn.MaxPool2d(3, 2, 1)
    for index, count in enumerate((64, 64, 128, 128, 256, 256, 512, 512), start=1):
        stride = 2 if index in (3, 5, 7) else 1
        layers[f"block{index}"] = ResidualBlock(channels, builder.filters(count), stride, builder.activation)
        channels = builder.filters(count)
    layers["average"] = nn.AdaptiveAvgPool2d(1)
    return builder.with_head(layers, channels)
