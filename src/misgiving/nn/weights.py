"""Layers whose weights are Gaussian: N(m_c, s_c·I) for each filter or output unit c, with s_c = softplus(rho_c)."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from misgiving.errors import ConversionError
from misgiving.nn.covariance import Covariance, Diagonal, Mapped, floored_root, gram
from misgiving.nn.moments import Moments, mean_of
from misgiving.nn.positions import gather, scatter, windows_of
from misgiving.nn.squares import sum_of_squares

AnyConv = nn.Conv1d | nn.Conv2d

_RELATIVE_VARIANCE = 1e-3


def inverse_softplus(value: float) -> float:
    return value + math.log(-math.expm1(-value)) if value > 0 else -math.inf


def starting_rho(weight: Tensor, variance: float | None) -> nn.Parameter:
    """One for each row. Without a stated variance, a weight starts with noise of 3% of its layer's root mean square."""
    if variance is None:
        variance = _RELATIVE_VARIANCE * mean_square(weight)
    return nn.Parameter(weight.new_full(weight.shape[:1], inverse_softplus(variance)))


def mean_square(weight: Tensor) -> float:
    """For a layer of zeros, that which keeps a signal's scale."""
    return weight.detach().float().square().mean().item() or 1 / weight.shape[1:].numel()


class GaussianWeights(nn.Module):
    """Wraps an ordinary layer, whose weights are the means. A bias has no variance."""

    def __init__(self, layer: AnyConv | nn.Linear, variance: float | None) -> None:
        super().__init__()
        self.layer = layer
        self.rho = starting_rho(layer.weight, variance)

    @property
    def weight_variance(self) -> Tensor:
        return F.softplus(self.rho)

    def second_moment(self, weight_variance: Tensor) -> Tensor:
        """E[w²], which carries the input's marginal variance to the output."""
        weight = self.layer.weight
        return torch.addcmul(weight_variance.view(-1, *[1] * (weight.dim() - 1)), weight, weight)


class Conv(GaussianWeights):
    """A 1-D or 2-D convolution. It reads only the marginal variances of its input."""

    layer: AnyConv

    def forward(self, x: Moments | Tensor) -> Moments:
        layer, mean, weight_variance = self.layer, mean_of(x), self.weight_variance
        out = layer(mean)
        carried = None
        if isinstance(x, Moments):
            carried = layer._conv_forward(x.variance, self.second_moment(weight_variance), None)
        per_channel = weight_variance.view(-1, *[1] * len(layer.kernel_size))
        return Moments(out, Convolved(layer, mean, per_channel, self._patch_norms(mean), carried))

    def _patch_norms(self, mean: Tensor) -> Tensor:
        """‖patch‖² at each output position: a box filter over one channel for each group."""
        layer, groups = self.layer, self.layer.groups
        if groups == 1:
            energy = sum_of_squares(mean, 1)
        elif groups == layer.in_channels:
            energy = mean * mean
        else:
            energy = sum_of_squares(mean.unflatten(1, (groups, -1)), 2).squeeze(2)
        norms = _box_filter(layer, energy)
        return norms if groups in (1, layer.out_channels) else norms.repeat_interleave(layer.out_channels // groups, 1)


def _box_filter(layer: AnyConv, maps: Tensor) -> Tensor:
    """Each map's sums over the layer's windows."""
    kernel, padding = layer.kernel_size, layer.padding
    plain_windows = layer.dilation == (1, 1) and layer.padding_mode == "zeros"
    if not plain_windows or isinstance(padding, str) or any(2 * p > k for p, k in zip(padding, kernel, strict=True)):
        return layer._conv_forward(maps, maps.new_ones(layer.groups, 1, *kernel), None)
    if maps.shape[1] > 1:
        return F.avg_pool2d(maps, kernel, layer.stride, padding, divisor_override=1)
    # Pooling is vectorised over channels, so the batch takes their place.
    swapped = maps.transpose(0, 1).contiguous(memory_format=torch.channels_last)
    return F.avg_pool2d(swapped, kernel, layer.stride, padding, divisor_override=1).transpose(0, 1).contiguous()


def _outer(maps: Tensor, per_channel: Tensor) -> Tensor:
    # Channels last, or the product of two broadcast tensors would come out channels first.
    return (maps.movedim(1, -1) * per_channel.flatten()).movedim(-1, 1)


@dataclass(eq=False)
class Convolved(Covariance):
    """s_c P Pᵀ + diag(carried), where the rows of P are the patches of `source`."""

    layer: AnyConv
    source: Tensor
    weight_variance: Tensor
    patch_norms: Tensor
    carried: Tensor | None

    def marginal(self, at: Tensor | None = None) -> Tensor:
        if self.carried is not None:
            return gather(torch.addcmul(self.carried, self.patch_norms, self.weight_variance), at)
        return _outer(gather(self.patch_norms, at), self.weight_variance)

    def deviation(self) -> Tensor:
        if self.carried is not None:
            variance = self.marginal()
            return floored_root(variance, in_place=not variance.requires_grad)
        return _outer(floored_root(self.patch_norms), floored_root(self.weight_variance))

    def quadratic(self, directions: Tensor, at: Tensor | None = None) -> Tensor:
        size = self.patch_norms.shape[2:]
        if size.numel() == 1:
            return Diagonal(self.marginal(at)).quadratic(directions)
        projected = self._project(directions, at, size)
        total = gram(projected * self.weight_variance.view(-1, 1), projected)
        return total if self.carried is None else total + Diagonal(self.carried).quadratic(directions, at)

    def _project(self, directions: Tensor, at: Tensor | None, size: torch.Size) -> Tensor:
        """D P for each channel, as (batch, count, channels, patch length)."""
        patches = self._patches()
        batch, groups, positions, length = patches.shape
        count, channels = directions.shape[1:3]
        if at is not None and groups == 1 and at[0, 0].numel() * length < count * positions:
            # Many directions: fetching each channel's patches moves less memory than unpooling them all.
            first_row = torch.arange(batch, device=at.device).view(-1, 1, 1) * positions
            rows = patches.view(-1, length).index_select(0, (at.flatten(2) + first_row).flatten())
            return (directions.flatten(3).transpose(1, 2) @ rows.view(batch, channels, -1, length)).transpose(1, 2)
        grouped = scatter(directions, at, size).flatten(3).unflatten(2, (groups, -1)).transpose(1, 2)
        return (grouped.flatten(2, 3) @ patches).unflatten(2, (count, -1)).transpose(1, 2).flatten(2, 3)

    def _patches(self) -> Tensor:
        """P as (batch, groups, positions, patch length)."""
        layer, axes = self.layer, len(self.layer.kernel_size)
        mode = "constant" if layer.padding_mode == "zeros" else layer.padding_mode
        windows = F.pad(self.source, layer._reversed_padding_repeated_twice, mode).unflatten(1, (layer.groups, -1))
        windows = windows_of(windows, 3, layer.kernel_size, layer.stride, layer.dilation)
        return windows.movedim(2, -1).flatten(2 + axes).flatten(2, -2).contiguous()


class Linear(GaussianWeights):
    """A linear layer. A `hidden` one passes on marginal variances, and unless `exact` it also reads only those."""

    layer: nn.Linear

    def __init__(self, layer: nn.Linear, variance: float | None, hidden: bool = False, exact: bool = False) -> None:
        super().__init__(layer, variance)
        self.hidden, self.exact = hidden, exact or not hidden

    def forward(self, x: Moments | Tensor) -> Moments:
        mean, weight_variance = mean_of(x), self.weight_variance
        out, energy = self.layer(mean), sum_of_squares(mean, -1)
        if not isinstance(x, Moments):
            return Moments.independent(out, energy * weight_variance)
        if not self.exact:
            carried = F.linear(x.variance, self.second_moment(weight_variance))
            return Moments.independent(out, torch.addcmul(carried, energy, weight_variance))
        if mean.dim() != 2:
            raise ConversionError(f"The last linear layer needs a flat input, not one of shape {tuple(mean.shape)}.")
        added = (energy + x.variance.sum(1, keepdim=True)) * weight_variance
        # The covariance is read later, perhaps outside the caller's no_grad block.
        weight = self.layer.weight if torch.is_grad_enabled() else self.layer.weight.detach()
        covariance = Mapped(x.covariance, out, lambda directions: directions @ weight, added)
        return Moments.independent(out, covariance.marginal()) if self.hidden else Moments(out, covariance)
