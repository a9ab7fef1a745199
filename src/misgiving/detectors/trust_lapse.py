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
    """A coreset in one layer's features, standardised and at unit length.

    Raw, a weak response would count as close to every class, and features that are always on would decide the cosine.
    """

    centre: Tensor
    scale: Tensor
    gaussians: Gaussians
    neighbours: Neighbours

    @classmethod
    def of(cls, features: Tensor, labels: Tensor) -> "LatentSpace":
        centre, deviation = features.mean(0), features.std(0, correction=0)
        pull = max(0.1, 30 / len(features))  # towards one scale for all, since few samples give poor deviations
        scale = 1 / (deviation + pull * deviation.mean() + 1e-12)
        neighbours = Neighbours.among((features - centre).mul_(scale))
        return cls(centre, scale, Gaussians.per_class(neighbours.members, labels), neighbours)

    def _standardised(self, features: Tensor) -> Tensor:
        return (features - self.centre).mul_(self.scale)

    def embed(self, features: Tensor) -> Tensor:
        return F.normalize(self._standardised(features), dim=1)

    def magnitude(self, features: Tensor) -> Tensor:
        """The logarithm of the length that `embed` discards."""
        return torch.linalg.vector_norm(self._standardised(features), dim=1).double().add(1e-12).log()

    def factors(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The least Mahalanobis distance to a class, and 1 − the largest cosine to a member."""
        squares, dissimilarities = [], []
        for rows in map(self.embed, features.split(_ROWS_AT_ONCE)):
            squares.append(self.gaussians.squared_distances(rows).amin(1))
            dissimilarities.append(self.neighbours.cosine_distance(rows))
        return torch.cat(squares).sqrt(), torch.cat(dissimilarities)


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
