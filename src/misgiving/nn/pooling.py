"""Pooling over Gaussian moments."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from misgiving.nn.covariance import Selected
from misgiving.nn.moments import Moments


def _per_axis(value: int | tuple[int, ...], axes: int) -> tuple[int, ...]:
    return (value,) * axes if isinstance(value, int) else tuple(value) * (axes // len(value))


class MaxPool(nn.Module):
    """Keeps the largest mean of each window, with that position's rows and columns of the covariance."""

    def __init__(self, layer: nn.MaxPool1d | nn.MaxPool2d | nn.AdaptiveMaxPool1d | nn.AdaptiveMaxPool2d) -> None:
        super().__init__()
        self.layer = copy.copy(layer)
        self.layer.return_indices = True
        self.overlaps = True
        if isinstance(layer, nn.MaxPool1d | nn.MaxPool2d):
            axes = zip(*(_per_axis(v, 2) for v in (layer.kernel_size, layer.stride, layer.dilation)), strict=True)
            self.overlaps = any((kernel - 1) * dilation >= stride for kernel, stride, dilation in axes)

    def forward(self, x: Moments) -> Moments:
        mean, kept = self.layer(x.mean)
        return Moments(mean, Selected(x.covariance, kept, x.mean.shape[2:], self.overlaps))


class AvgPool(nn.Module):
    """Averages over windows, taking their positions as independent."""

    def __init__(self, layer: nn.AvgPool1d | nn.AvgPool2d) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Moments) -> Moments:
        layer, ones = self.layer, x.mean.new_ones(1, 1, *x.mean.shape[2:])
        return Moments.independent(layer(x.mean), layer(x.variance) * (layer(ones) / self._window_sizes(ones)))

    def _window_sizes(self, ones: Tensor) -> Tensor:
        layer, axes = self.layer, ones.dim() - 2
        # Only the 2-D function can sum, so a signal becomes an image of one row.
        kernel, stride, padding = (
            (filler,) * (2 - axes) + _per_axis(value, axes)
            for value, filler in ((layer.kernel_size, 1), (layer.stride, 1), (layer.padding, 0))
        )
        image = ones.view(1, 1, -1, ones.shape[-1])
        sizes = F.avg_pool2d(image, kernel, stride, padding, layer.ceil_mode, divisor_override=1)
        return sizes if axes == 2 else sizes.squeeze(2)


class AdaptiveAvgPool(nn.Module):
    """Averages down to a fixed size, taking the positions of a window as independent."""

    def __init__(self, layer: nn.AdaptiveAvgPool1d | nn.AdaptiveAvgPool2d) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Moments) -> Moments:
        mean = self.layer(x.mean)
        if mean.shape == x.mean.shape:
            return x
        sizes = mean.new_ones(())
        for before, after in zip(x.mean.shape[2:], mean.shape[2:], strict=True):
            edges = torch.arange(after + 1, device=mean.device) * before
            sizes = sizes.unsqueeze(-1) * ((edges[1:] + after - 1) // after - edges[:-1] // after)
        return Moments.independent(mean, self.layer(x.variance) / sizes)


class Mean(nn.Module):
    """`x.mean(dim)`, taking the averaged entries as independent."""

    def forward(self, x: Moments, dim: int | tuple[int, ...], keepdim: bool = False) -> Moments:
        mean = x.mean.mean(dim, keepdim)
        return Moments.independent(mean, x.variance.mean(dim, keepdim) * (mean.numel() / x.mean.numel()))
