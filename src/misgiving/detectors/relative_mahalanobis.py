"""Relative Mahalanobis distance (Ren et al., 2021)."""

import torch
from torch import Tensor

from misgiving.detectors.base import Reference
from misgiving.detectors.gaussians import Gaussians
from misgiving.detectors.mahalanobis import Mahalanobis
from misgiving.outputs import Outputs


class RelativeMahalanobis(Mahalanobis):
    """The squared distance to the nearest class, less that under one Gaussian for all training data."""

    name = "relative_mahalanobis"

    def _fit(self, reference: Reference) -> None:
        super()._fit(reference)
        self.background = Gaussians.shared(
            reference.train.embedding, torch.zeros_like(reference.labels), self.shrinkage
        )

    def _score(self, outputs: Outputs) -> Tensor:
        return super()._score(outputs) - self.background.squared_distances(outputs.embedding)[:, 0]
