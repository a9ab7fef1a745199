"""What flows between the layers of a VDP network."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from misgiving.nn.covariance import Covariance, Diagonal


@dataclass(eq=False)
class Moments:
    """The mean and the covariance of a batch of activations. A plain tensor stands for zero covariance."""

    mean: Tensor
    covariance: Covariance

    @classmethod
    def independent(cls, mean: Tensor, variance: Tensor) -> "Moments":
        return cls(mean, Diagonal(variance))

    @cached_property
    def variance(self) -> Tensor:
        """Marginal variances, shaped as the mean."""
        return self.covariance.marginal()

    def variance_along(self, direction: Tensor) -> Tensor:
        """The variance of ⟨direction, x⟩ for each sample, at the cost of about one layer."""
        return self.covariance.quadratic(direction.unsqueeze(1)).flatten().clamp_min(0)

    def covariance_matrix(self) -> Tensor:
        """(batch, outputs, outputs), for the output of a linear layer or a softmax."""
        identity = torch.eye(self.mean.shape[1], dtype=self.mean.dtype, device=self.mean.device)
        return self.covariance.quadratic(identity.unsqueeze(0))


def mean_of(value: Moments | Tensor) -> Tensor:
    return value.mean if isinstance(value, Moments) else value


def variance_of(value: Moments | Tensor) -> Tensor:
    return value.variance if isinstance(value, Moments) else torch.zeros_like(value)
