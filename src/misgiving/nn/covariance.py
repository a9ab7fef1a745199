"""Covariances that are never built as matrices.

Each layer wraps the covariance it received. Later layers ask one of two questions, and each wrapper passes the question
back to the last layer with weights. Work that max pooling would discard is thus never done.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from misgiving.nn.positions import gather, scatter

_OUTPUTS_AT_ONCE = 16
_VARIANCE_FLOOR = 1e-20


class Covariance(ABC):
    """Σ of a batch of activations (batch, channels, *positions). Channels are independent until a linear layer."""

    @abstractmethod
    def marginal(self, at: Tensor | None = None) -> Tensor:
        """The diagonal of Σ at the positions `at`, in the shape of the mean there."""

    @abstractmethod
    def quadratic(self, directions: Tensor, at: Tensor | None = None) -> Tensor:
        """D Σ Dᵀ as (batch, count, count), for D of (batch or 1, count, *shape of the mean). `at` has no repeats."""

    def deviation(self) -> Tensor:
        """The root of the diagonal, as a new tensor."""
        return floored_root(self.marginal())


def floored_root(variance: Tensor, in_place: bool = False) -> Tensor:
    # The root's gradient is infinite at zero, and a black patch has exactly zero variance.
    return F.threshold(variance, _VARIANCE_FLOOR, _VARIANCE_FLOOR, in_place).sqrt_()


def gram(left: Tensor, right: Tensor) -> Tensor:
    """Inner products of all pairs of directions."""
    left, right = left.flatten(2), right.flatten(2)
    if left.shape[1] == 1:
        return (left * right).sum(-1, keepdim=True)
    return left @ right.mT


@dataclass(eq=False)
class Diagonal(Covariance):
    """Independent positions."""

    variance: Tensor

    def marginal(self, at: Tensor | None = None) -> Tensor:
        return gather(self.variance, at)

    def quadratic(self, directions: Tensor, at: Tensor | None = None) -> Tensor:
        variance, count = self.marginal(at).flatten(1), directions.shape[1]
        if directions.shape[0] == 1 and count < variance.shape[0]:
            # Directions that the batch shares: their pairwise products are formed once.
            rows = directions[0].flatten(1)
            return (variance @ (rows.unsqueeze(1) * rows).flatten(0, 1).T).view(-1, count, count)
        return gram(directions.flatten(2) * variance.unsqueeze(1), directions)


@dataclass(eq=False)
class Downdated(Diagonal):
    """diag(variance + u²) − u uᵀ in each channel: what the unscented rule leaves."""

    u: Tensor

    def quadratic(self, directions: Tensor, at: Tensor | None = None) -> Tensor:
        u = gather(self.u, at)
        if directions.shape[0] == 1:
            along_u = torch.einsum("kcn,bcn->bkc", directions[0].flatten(2), u.flatten(2))
        else:
            along_u = (directions * u.contiguous().unsqueeze(1)).flatten(3).sum(-1)
        diagonal = Diagonal(torch.addcmul(self.marginal(at), u, u))
        return diagonal.quadratic(directions) - gram(along_u, along_u)


@dataclass(eq=False)
class Scaled(Covariance):
    """G Σ G for a diagonal G. `gain(at)` gives G's entries, in any shape that broadcasts to the mean."""

    inner: Covariance
    gain: Callable[[Tensor | None], Tensor]

    def marginal(self, at: Tensor | None = None) -> Tensor:
        gain = self.gain(at)
        return self.inner.marginal(at) * (gain * gain)

    def quadratic(self, directions: Tensor, at: Tensor | None = None) -> Tensor:
        return self.inner.quadratic(directions * self.gain(at).contiguous().unsqueeze(1), at)


@dataclass(eq=False)
class Selected(Covariance):
    """The rows and columns `kept` of a map of `size`. Overlapping windows can keep one position twice."""

    inner: Covariance
    kept: Tensor
    size: tuple[int, ...]
    may_repeat: bool

    def marginal(self, at: Tensor | None = None) -> Tensor:
        return self.inner.marginal(gather(self.kept, at))

    def quadratic(self, directions: Tensor, at: Tensor | None = None) -> Tensor:
        kept = gather(self.kept, at)
        if self.may_repeat:
            return self.inner.quadratic(scatter(directions, kept, self.size))
        return self.inner.quadratic(directions, kept)


@dataclass(eq=False)
class Reshaped(Covariance):
    """The same entries under another shape; both shapes leave out the batch."""

    inner: Covariance
    before: tuple[int, ...]
    after: tuple[int, ...]

    def marginal(self, at: Tensor | None = None) -> Tensor:
        return gather(self.inner.marginal().reshape(-1, *self.after), at)

    def quadratic(self, directions: Tensor, at: Tensor | None = None) -> Tensor:
        directions = scatter(directions, at, self.after[1:])
        return self.inner.quadratic(directions.reshape(*directions.shape[:2], *self.before))


@dataclass(eq=False)
class Mapped(Covariance):
    """A Σ Aᵀ + diag(added) for outputs shaped as `mean`, (batch, outputs). `pull_back` maps directions D to D A."""

    inner: Covariance
    mean: Tensor
    pull_back: Callable[[Tensor], Tensor]
    added: Tensor | None = None

    def marginal(self, at: Tensor | None = None) -> Tensor:
        identity = torch.eye(self.mean.shape[1], dtype=self.mean.dtype, device=self.mean.device)
        blocks = [self.quadratic(rows.unsqueeze(0)) for rows in identity.split(_OUTPUTS_AT_ONCE)]
        return torch.cat([block.diagonal(dim1=1, dim2=2) for block in blocks], dim=1)

    def quadratic(self, directions: Tensor, at: Tensor | None = None) -> Tensor:
        batch, count, outputs = directions.shape
        if batch > 1 and count >= outputs:
            # Cheaper than pulling back each sample's own directions.
            identity = torch.eye(outputs, dtype=directions.dtype, device=directions.device)
            return directions @ self.quadratic(identity.unsqueeze(0)) @ directions.mT
        mapped = self.inner.quadratic(self.pull_back(directions))
        return mapped if self.added is None else mapped + Diagonal(self.added).quadratic(directions)
