"""Where an input lies among the training examples of each class, by the direction of its features."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from misgiving.features.gaussians import principal_axes
from misgiving.features.neighbours import largest
from misgiving.nn.products import inner_products
from misgiving.utils.batches import in_blocks

NEIGHBOURS = 5
_SHARPNESS, _RIDGE = 2.0, 0.1
_DAMPED_AXES, _DAMPING = 64, 3.0
_ROWS_FOR_THE_MEDIAN = 500
_ROWS_AT_ONCE = 256
_TENSORS = ("centre", "members", "width", "coefficients", "axes", "damping", "means")


class Likeness(NamedTuple):
    """For each input: `kernel` and `cosines` by class, and the `nearest` members with their squared `distances`.

    Distances are in units of the median one between members.
    """

    kernel: Tensor
    cosines: Tensor
    nearest: Tensor
    distances: Tensor


class ClassSpace(nn.Module):
    """Three views of unit-length features, of which the first two share one matrix product.

    A kernel ridge regression to one-hot labels is near 1 inside a class, and falls to 0 between classes and away from
    them. Then come the nearest members. Last is the cosine to each class mean, once the directions in which a class
    itself varies most are damped. `members` are relative to `centre`, which keeps rounding out of their distances.
    """

    centre: Tensor
    members: Tensor
    width: Tensor
    coefficients: Tensor
    axes: Tensor
    damping: Tensor
    means: Tensor

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        for name in _TENSORS:
            self.register_buffer(name, tensors[name].contiguous())
        self.half_norms = nn.Buffer(self.members.square().sum(1) / 2)

    def tensors(self) -> dict[str, Tensor]:
        return {name: getattr(self, name) for name in _TENSORS}

    @classmethod
    def of(cls, features: Tensor, labels: Tensor, classes: int) -> ClassSpace:
        members = F.normalize(features, dim=1)
        centre = members.mean(0)
        members -= centre
        targets = F.one_hot(labels, classes).float()
        width, coefficients = _ridge_regression(members, targets)
        means = targets.T @ members / targets.sum(0).clamp_min(1).unsqueeze(1)
        within = members - means[labels]
        variances, axes = principal_axes(within, _DAMPED_AXES)
        floor = _DAMPING * float(within.square().mean()) + 1e-12
        axes, damping = axes.T.float().contiguous(), (1 - (floor / (variances + floor)).sqrt()).float()
        means = _damped(means, axes, damping)
        return cls(dict(zip(_TENSORS, (centre, members, width, coefficients, axes, damping, means), strict=True)))

    def forward(self, features: Tensor) -> Likeness:
        parts = [self._likeness(rows) for rows in in_blocks(features, _ROWS_AT_ONCE)]
        return parts[0] if len(parts) == 1 else Likeness(*map(torch.cat, zip(*parts, strict=True)))

    def _likeness(self, features: Tensor) -> Likeness:
        x = F.normalize(features, dim=1) - self.centre
        exponents = _exponents(x, self.members, self.half_norms, self.width)
        highest, nearest = largest(exponents, min(NEIGHBOURS, len(self.members)))
        kernel = exponents.exp_() @ self.coefficients
        return Likeness(kernel, _damped(x, self.axes, self.damping) @ self.means.T, nearest, highest / -_SHARPNESS)


def _exponents(x: Tensor, members: Tensor, half_norms: Tensor, width: Tensor) -> Tensor:
    """−sharpness × squared distance / width, kept above the range in which exp is slow."""
    halves = inner_products(x, members).sub_(half_norms).sub_(x.square().sum(1, keepdim=True) / 2)
    return halves.mul_(2 * _SHARPNESS / width).clamp_(-60, 0)


def _ridge_regression(members: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The kernel's width, and a coefficient for each member and class."""
    spaced = members[:: max(1, len(members) // _ROWS_FOR_THE_MEDIAN)]
    squares = torch.pdist(spaced).square()
    width = torch.cat([squares[squares > 0], squares.new_ones(1)]).median().clamp_min(1e-8)
    kernel = _exponents(members, members, members.square().sum(1) / 2, width).exp_()
    kernel.diagonal().fill_(1 + _RIDGE)
    factor, failed = torch.linalg.cholesky_ex(kernel)
    return width, torch.linalg.solve(kernel, targets) if failed else torch.cholesky_solve(targets, factor)


def _damped(x: Tensor, axes: Tensor, damping: Tensor) -> Tensor:
    return F.normalize(x - (x @ axes.T * damping) @ axes, dim=1)
