"""Layers that multiply each activation by a factor, and so its covariance by the same factor on both sides."""

from typing import Any

import torch
from torch import Tensor, nn

from misgiving.nn.covariance import Scaled
from misgiving.nn.moments import Moments
from misgiving.nn.positions import gather


class BatchNorm(nn.Module):
    """Batch normalisation by the statistics of the means: the batch's in training, the running ones otherwise."""

    def __init__(self, layer: nn.BatchNorm1d | nn.BatchNorm2d) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Moments) -> Moments:
        layer = self.layer
        assert layer.running_var is not None and layer.num_batches_tracked is not None
        if layer.training:
            layer.num_batches_tracked.add_(1)
            momentum = 1 / float(layer.num_batches_tracked) if layer.momentum is None else layer.momentum
            mean, centre, gain = torch.native_batch_norm(
                x.mean, layer.weight, layer.bias, layer.running_mean, layer.running_var, True, momentum, layer.eps
            )
            gain = _InverseDeviation.apply(x.mean, centre, gain)
        else:
            mean, gain = layer(x.mean), (layer.running_var + layer.eps).rsqrt()
        gain = _per_channel(gain * layer.weight if layer.affine else gain, mean)
        return Moments(mean, Scaled(x.covariance, lambda at: gain))


def _per_channel(values: Tensor, like: Tensor) -> Tensor:
    return values.view(1, -1, *[1] * (like.dim() - 2))


class _InverseDeviation(torch.autograd.Function):
    """Gives a gradient to the 1/σ that batch norm has already computed, which saves a second pass over the batch."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, centre: Tensor, inverse_deviation: Tensor) -> Tensor:
        ctx.save_for_backward(x, centre, inverse_deviation)
        return inverse_deviation.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        x, centre, inverse_deviation = ctx.saved_tensors
        factor = grad * inverse_deviation**3 * (-x.shape[1] / x.numel())
        return torch.addcmul(_per_channel(-centre * factor, x), x, _per_channel(factor, x)), None, None


class Dropout(nn.Module):
    """Masks the mean and the covariance alike, in training only."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Moments) -> Moments:
        if not self.layer.training:
            return x
        mask = self.layer(torch.ones_like(x.mean))
        return Moments(x.mean * mask, Scaled(x.covariance, lambda at: gather(mask, at)))
