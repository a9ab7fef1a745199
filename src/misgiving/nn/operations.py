"""Which layer over Gaussian moments stands in for each ordinary module, function and method."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from misgiving.errors import ConversionError
from misgiving.nn.joining import Reshape
from misgiving.nn.moments import Moments
from misgiving.nn.pooling import AdaptiveAvgPool, AvgPool, MaxPool
from misgiving.nn.scaling import BatchNorm, Dropout
from misgiving.nn.softmax import LogSoftmax, Softmax

SUMS = {operator.add, torch.add, Tensor.add}
PRODUCTS = {operator.mul, torch.mul, Tensor.mul}
DIFFERENCES = {operator.sub, torch.sub, Tensor.sub}
QUOTIENTS = {operator.truediv, torch.div, Tensor.div}
CONCATENATIONS = {torch.cat, torch.concat, torch.concatenate}
MEANS = {torch.mean, Tensor.mean}
SHAPE_QUERIES = {getattr, Tensor.size, Tensor.dim, Tensor.numel}
RELUS = {F.relu, torch.relu, Tensor.relu}
RESHAPES: dict[Any, Callable[..., Tensor]] = {
    Tensor.view: Tensor.reshape,  # a channels-last tensor cannot always be viewed
    **{getattr(home, n): getattr(home, n) for home in (torch, Tensor) for n in ("flatten", "reshape", "squeeze")},
    **{operation: operation for operation in (torch.unsqueeze, Tensor.unsqueeze, Tensor.contiguous)},
}


def _dropout(kind: type[nn.Module], p: float = 0.5, training: bool = True, inplace: bool = False) -> nn.Module:
    return kind(p)


def _max_pool(
    kind: type[nn.Module],
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> nn.Module:
    return kind(kernel_size, stride or None, padding, dilation, return_indices, ceil_mode)


def _softmax(kind: type[nn.Module], dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> nn.Module:
    return kind(dim)


# Each takes the function's arguments after the input.
MODULE_OF_FUNCTION: dict[Any, Callable[..., nn.Module]] = {
    F.max_pool1d: partial(_max_pool, nn.MaxPool1d),
    F.max_pool2d: partial(_max_pool, nn.MaxPool2d),
    torch.max_pool1d: partial(_max_pool, nn.MaxPool1d),
    torch.max_pool2d: partial(_max_pool, nn.MaxPool2d),
    F.avg_pool1d: nn.AvgPool1d,
    F.avg_pool2d: nn.AvgPool2d,
    F.adaptive_max_pool1d: nn.AdaptiveMaxPool1d,
    F.adaptive_max_pool2d: nn.AdaptiveMaxPool2d,
    F.adaptive_avg_pool1d: nn.AdaptiveAvgPool1d,
    F.adaptive_avg_pool2d: nn.AdaptiveAvgPool2d,
    F.dropout: partial(_dropout, nn.Dropout),
    F.dropout1d: partial(_dropout, nn.Dropout1d),
    F.dropout2d: partial(_dropout, nn.Dropout2d),
    **{home.softmax: partial(_softmax, nn.Softmax) for home in (F, torch, Tensor)},
    **{home.log_softmax: partial(_softmax, nn.LogSoftmax) for home in (F, torch, Tensor)},
}


def weightless_layer(module: nn.Module) -> nn.Module | None:
    """The counterpart of a module that is neither an activation nor has Gaussian weights, if there is one."""
    match module:
        case nn.BatchNorm1d() | nn.BatchNorm2d() if module.track_running_stats:
            return BatchNorm(module)
        case nn.Dropout() | nn.Dropout1d() | nn.Dropout2d():
            return Dropout(module)
        case nn.MaxPool1d() | nn.MaxPool2d() | nn.AdaptiveMaxPool1d() | nn.AdaptiveMaxPool2d():
            return None if module.return_indices else MaxPool(module)
        case nn.AvgPool1d() | nn.AvgPool2d():
            return AvgPool(module)
        case nn.AdaptiveAvgPool1d() | nn.AdaptiveAvgPool2d():
            return AdaptiveAvgPool(module)
        case nn.Flatten() | nn.Unflatten():
            return Reshape(module)
        case nn.Identity():
            return module
        case nn.Softmax(dim=1 | -1 | None):
            return Softmax()
        case nn.LogSoftmax(dim=1 | -1 | None):
            return LogSoftmax()
    return None


class SizedAtRunTime(nn.Module):
    """A function whose settings the network computes, as in avg_pool2d(x, x.size(3))."""

    def __init__(self, make: Callable[..., nn.Module]) -> None:
        super().__init__()
        self.make = make

    def forward(self, x: Moments, *args: Any, **kwargs: Any) -> Moments:
        module = self.make(*args, **kwargs)
        if (layer := weightless_layer(module)) is None:
            raise ConversionError(f"No rule carries a variance through {module!r}.")
        return layer.train(self.training)(x)
