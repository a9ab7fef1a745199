"""What any architecture is built from."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from torch import nn


@dataclass(frozen=True)
class Builder:
    """`width` multiplies the number of filters. Signals have a `sample_rate`, and a head may have `hidden` units."""

    shape: tuple[int, ...]
    classes: int
    activation: Callable[[], nn.Module]
    dropout: float
    width: float
    sample_rate: float | None
    hidden: int = 0

    def filters(self, count: int) -> int:
        return max(1, round(count * self.width))

    def unit(self, name: str, inputs: int, outputs: int, stride: int = 1, pool: bool = False) -> dict[str, nn.Module]:
        """A convolution, perhaps a pooling, batch norm and the activation."""
        conv = nn.Conv2d(inputs, outputs, 2 * stride + 1, stride, stride, bias=False)
        pooling = {f"pool{name}": nn.MaxPool2d(2, ceil_mode=True)} if pool else {}
        return {f"conv{name}": conv, **pooling, f"norm{name}": nn.BatchNorm2d(outputs), f"act{name}": self.activation()}

    def stages(self, front: dict[str, nn.Module], counts: tuple[int, ...], first_stride: int = 1) -> nn.Module:
        """After `front`, a unit for each count of filters, every other one pooled; a global average; the head."""
        layers, channels = dict(front), self.shape[0]
        for index, count in enumerate(counts, start=1):
            stride = first_stride if index == 1 else 1
            layers |= self.unit(str(index), channels, self.filters(count), stride, pool=bool(index % 2))
            channels = self.filters(count)
        return self.with_head(layers | {"average": nn.AdaptiveAvgPool2d(1)}, channels)

    def with_head(self, layers: dict[str, nn.Module], features: int, dropout: bool = True) -> nn.Module:
        layers = layers | {"flatten": nn.Flatten()}
        if dropout and self.dropout:
            layers["dropout"] = nn.Dropout(self.dropout)
        return nn.Sequential(OrderedDict(layers, linear=nn.Linear(features, self.classes, bias=False)))
