"""The latent-space score of TRUST-LAPSE (Bhaskhar, Rubin and Lee-Messer, 2022)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.detectors.gaussians import Gaussians
from misgiving.detectors.neighbours import Neighbours
from misgiving.outputs import Outputs

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class LatentSpace:
    """A coreset in one layer's features, at unit length: else a weak response would count as close to every class."""

    gaussians: Gaussians
    neighbours: Neighbours

    @classmethod
    def of(cls, features: Tensor, labels: Tensor) -> "LatentSpace":
        neighbours = Neighbours.among(features)
        return cls(Gaussians.per_class(neighbours.members, labels), neighbours)

    def factors(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The least Mahalanobis distance to a class, and 1 − the largest cosine to a member."""
        pieces = features.split(_ROWS_AT_ONCE)
        squares = torch.cat([self.gaussians.squared_distances(F.normalize(rows, dim=1)).amin(1) for rows in pieces])
        return squares.sqrt(), self.neighbours.cosine_distance(features)


class TrustLapse(Detector):
    """distance × (1 − cosine). Its by-products are the two factors, and the literal product distance × cosine."""

    name = "trust_lapse"

    def _fit(self, reference: Reference) -> None:
        self.space = LatentSpace.of(reference.train.embedding[reference.coreset], reference.labels[reference.coreset])

    def _score(self, outputs: Outputs) -> dict[str, Tensor]:
        distance, dissimilarity = self.space.factors(outputs.embedding)
        return {
            self.name: distance * dissimilarity,
            "trust_lapse_literal": distance * (1 - dissimilarity),
            "latent_distance": distance,
            "latent_similarity": dissimilarity,
        }
