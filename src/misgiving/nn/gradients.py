"""Each input's own gradient of one weight matrix, kept as the small tensors that it is the product of."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv1d_weight, conv2d_weight, conv3d_weight

from misgiving.nn.positions import windows_of

_FEW_CHANNELS = 4


class Gradients(ABC):
    """(inputs, rows, columns). A filter is a row, and its columns run over the kernel first and the channels last."""

    @abstractmethod
    def __getitem__(self, inputs: slice) -> Self: ...

    @abstractmethod
    def whole(self) -> Tensor: ...

    @abstractmethod
    def of_bias(self) -> Tensor:
        """(inputs, rows)."""


class Factored(Gradients):
    """The sum over positions of the outer products of `rows` and `columns`, both (inputs, positions, width).

    The rows of each of several `groups` have columns of their own, which then count as further positions. The rows
    come from the backward pass and the columns from the forward pass, unless a layer stores its weights `swapped`.
    """

    groups, swapped = 1, False

    @property
    @abstractmethod
    def positions(self) -> int: ...

    @abstractmethod
    def rows(self) -> Tensor: ...

    @abstractmethod
    def columns(self) -> Tensor: ...

    def of_bias(self) -> Tensor:
        return self.rows().sum(1)


@dataclass(eq=False)
class OfProduct(Factored):
    """Of a linear layer: the gradient of its `output`, and its `source`."""

    output: Tensor
    source: Tensor
    swapped: bool = False

    def __getitem__(self, inputs: slice) -> OfProduct:
        return replace(self, output=self.output[inputs], source=self.source[inputs])

    @property
    def positions(self) -> int:
        return self.output.shape[1]

    def rows(self) -> Tensor:
        return self.source if self.swapped else self.output

    def columns(self) -> Tensor:
        return self.output if self.swapped else self.source

    def whole(self) -> Tensor:
        return self.rows().mT @ self.columns()


class Windows(NamedTuple):
    """Where a convolution reads."""

    kernel: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]


@dataclass(eq=False)
class OfConvolution(Factored):
    """`output` and `source` are (inputs, maps of each input, channels, *positions)."""

    output: Tensor
    source: Tensor
    windows: Windows
    groups: int = 1

    def __getitem__(self, inputs: slice) -> OfConvolution:
        return replace(self, output=self.output[inputs], source=self.source[inputs])

    @property
    def positions(self) -> int:
        return self.output.shape[1] * self.output.shape[3:].numel()

    def rows(self) -> Tensor:
        return self.output.movedim(2, -1).flatten(1, -2)

    def columns(self) -> Tensor:
        kernel, stride, padding, dilation = self.windows
        sides = [side for width in reversed(padding) for side in (width, width)]
        # The copy runs along the channels, unless they are too few for that to be fast.
        source = F.pad(self.source.contiguous(), sides) if self._has_few_channels else self.source
        patches = source.movedim(2, -1) if self._has_few_channels else F.pad(source.movedim(2, -1), [0, 0, *sides])
        patches = windows_of(patches.unflatten(-1, (self.groups, -1)), 2, kernel, stride, dilation)
        patches, places = patches.movedim(3 + len(kernel), -1), 2 + len(kernel)
        if self._has_few_channels:
            reordered = patches.permute(0, *range(places + 1, patches.dim()), *range(1, places + 1))
            return reordered.reshape(len(patches), patches.shape[places + 1 :].numel(), -1).mT
        return patches.flatten(places + 1).flatten(1, -2)

    @property
    def _has_few_channels(self) -> bool:
        return self.source.shape[2] <= _FEW_CHANNELS and self.groups == 1

    def whole(self) -> Tensor:
        """With each input as a group of one convolution, which is two to three times as fast as unfolding."""
        if self._has_few_channels:
            return (self.columns().mT @ self.rows()).mT
        count, _, rows = self.output.shape[:3]
        output, source = (x.movedim((0, 2), (-2, -1)).flatten(-2).movedim(-1, 1) for x in (self.output, self.source))
        kernel, stride, padding, dilation = self.windows
        shape = count * rows, self.source.shape[2] // self.groups, *kernel
        weight_gradient = (conv1d_weight, conv2d_weight, conv3d_weight)[len(kernel) - 1]
        found = weight_gradient(source, shape, output, stride, padding, dilation, count * self.groups)
        return found.movedim(1, -1).reshape(count, rows, -1)


@dataclass(eq=False)
class Summed(Gradients):
    """Of weights that a network applies several times."""

    parts: Sequence[Factored]

    def __getitem__(self, inputs: slice) -> Summed:
        return Summed([part[inputs] for part in self.parts])

    def whole(self) -> Tensor:
        return sum((part.whole() for part in self.parts[1:]), self.parts[0].whole())

    def of_bias(self) -> Tensor:
        return torch.stack([part.of_bias() for part in self.parts]).sum(0)


@dataclass(eq=False)
class OfOneInput(Gradients):
    """As autograd gives it, in the shape of the weights."""

    gradient: Tensor

    def __getitem__(self, inputs: slice) -> OfOneInput:
        return self

    def whole(self) -> Tensor:
        return self.gradient.movedim(1, -1).flatten(1).unsqueeze(0)

    def of_bias(self) -> Tensor:
        raise NotImplementedError  # only weights whose gradients are `Factored` get a posterior for their bias
