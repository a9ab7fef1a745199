"""Relative Mahalanobis distance (Ren et al., 2021)."""

import torch
from torch import Tensor

from misgiving.detectors.base import Reference
from misgiving.detectors.mahalanobis import Mahalanobis
from misgiving.features.outputs import Outputs


class RelativeMahalanobis(Mahalanobis):
    """The squared distance to the nearest class, less that under one Gaussian for all training data.

    That Gaussian's covariance is the classes' shared Σ plus the scatter of their means, so both are shrunk alike. By
    Woodbury's identity the difference depends only on g_c = μ_cᵀ Σ⁻¹ x, with everything taken from the overall mean.
    """

    name = "relative_mahalanobis"

    def _fit(self, reference: Reference) -> None:
        super()._fit(reference)
        counts = reference.labels.unique(return_counts=True)[1].double()
        self.solved_means = self.classes.precision_times_means()
        self.overlaps = self.solved_means @ self.classes.means.double().T
        self.correction = torch.linalg.inv(torch.diag(counts.sum() / counts) + self.overlaps)

    def _score(self, outputs: Outputs) -> Tensor:
        g = (self._features(outputs) - self.classes.centre).double() @ self.solved_means.T
        return (self.overlaps.diagonal() - 2 * g).amin(1) + (g @ self.correction * g).sum(1)
