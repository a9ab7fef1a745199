"""A mean with its covariance. Where either may come, a plain tensor stands for zero covariance."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from misgiving.nn.covariance import Covariance, Diagonal


@dataclass(eq=False)
class Moments:
    """What a Bayesian model returns in place of a tensor: its `mean`, and the covariance around that."""

    mean: Tensor
    covariance: Covariance

    @classmethod
    def independent(cls, mean: Tensor, variance: Tensor) -> Moments:
        return cls(mean, Diagonal(variance))

    @cached_property
    def variance(self) -> Tensor:
        """Marginal variances, shaped as the mean."""
        return self.covariance.marginal()

    def variance_along(self, direction: Tensor) -> Tensor:
        """The variance of ⟨direction, x⟩ for each sample.

        Args:
            direction: A tensor that is shaped as the mean.

        Example:
            >>> logits.variance_along(F.one_hot(labels, classes).float())
        """
        return self.covariance.quadratic(direction.unsqueeze(1)).flatten().clamp_min(0)

    def covariance_matrix(self) -> Tensor:
        """(batch, outputs, outputs), for the output of a linear layer or a softmax.

        Example:
            >>> bayesian(images).covariance_matrix()
        """
        identity = torch.eye(self.mean.shape[1], dtype=self.mean.dtype, device=self.mean.device)
        return self.covariance.quadratic(identity.unsqueeze(0))


def mean_of(value: Moments | Tensor) -> Tensor:
    return value.mean if isinstance(value, Moments) else value


def variance_of(value: Moments | Tensor) -> Tensor:
    return value.variance if isinstance(value, Moments) else torch.zeros_like(value)
