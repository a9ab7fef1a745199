"""Mahalanobis distance with one covariance for all classes (Lee et al., 2018)."""

import torch.nn.functional as F
from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.features.gaussians import Gaussians
from misgiving.features.outputs import Outputs


class Mahalanobis(Detector):
    """min over classes of (x − μ_c)ᵀ Σ⁻¹ (x − μ_c). By default the shrinkage of Σ is estimated.

    With `unit_length`, the features are first scaled to length 1 (Müller and Hein, 2025).
    """

    name = "mahalanobis"

    def __init__(self, shrinkage: float | None = None, unit_length: bool = False) -> None:
        self.shrinkage, self.unit_length = shrinkage, unit_length

    def _features(self, outputs: Outputs) -> Tensor:
        return F.normalize(outputs.embedding, dim=1) if self.unit_length else outputs.embedding

    def _fit(self, reference: Reference) -> None:
        if self.shrinkage is None and not self.unit_length:
            self.classes = reference.shared_gaussians
        else:
            self.classes = Gaussians.shared(self._features(reference.train), reference.labels, self.shrinkage)

    def _score(self, outputs: Outputs) -> Tensor:
        return self.classes.squared_distances(self._features(outputs)).amin(1)
