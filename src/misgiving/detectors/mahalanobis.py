"""Mahalanobis distance with one covariance for all classes (Lee et al., 2018)."""

from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.features.gaussians import Gaussians
from misgiving.features.outputs import Outputs


class Mahalanobis(Detector):
    """min over classes of (x − μ_c)ᵀ Σ⁻¹ (x − μ_c). By default the shrinkage of Σ is estimated."""

    name = "mahalanobis"

    def __init__(self, shrinkage: float | None = None) -> None:
        self.shrinkage = shrinkage

    def _fit(self, reference: Reference) -> None:
        if self.shrinkage is None:
            self.classes = reference.shared_gaussians
        else:
            self.classes = Gaussians.shared(reference.train.embedding, reference.labels, self.shrinkage)

    def _score(self, outputs: Outputs) -> Tensor:
        return self.classes.squared_distances(outputs.embedding).amin(1)
