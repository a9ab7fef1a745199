"""The space in which TRUST-LAPSE measures (Bhaskhar, Rubin and Lee-Messer, 2022)."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from misgiving.features.gaussians import Gaussians
from misgiving.features.neighbours import Neighbours
from misgiving.utils.batches import in_blocks
from misgiving.utils.tensors import under, within

_ROWS_AT_ONCE = 1024


def standardisation(features: Tensor) -> tuple[Tensor, Tensor]:
    """The centre to subtract, and the scale to multiply by."""
    deviation = features.std(0, correction=0)
    pull = max(0.1, 30 / len(features))  # towards one scale for all, since few samples give poor deviations
    return features.mean(0), 1 / (deviation + pull * deviation.mean() + 1e-12)


class LatentSpace(nn.Module):
    """A coreset in one layer's features, standardised and at unit length.

    Raw, a weak response would count as close to every class, and features that are always on would decide the cosine.
    """

    def __init__(self, centre: Tensor, scale: Tensor, gaussians: Gaussians, neighbours: Neighbours) -> None:
        super().__init__()
        self.centre, self.scale = nn.Buffer(centre), nn.Buffer(scale)
        self.gaussians, self.neighbours = gaussians, neighbours

    @classmethod
    def of(cls, features: Tensor, labels: Tensor) -> LatentSpace:
        centre, scale = standardisation(features)
        neighbours = Neighbours.among((features - centre).mul_(scale))
        return cls(centre, scale, Gaussians.per_class(neighbours.members, labels), neighbours)

    def tensors(self) -> dict[str, Tensor]:
        own = {"centre": self.centre, "scale": self.scale, "members": self.neighbours.members}
        return own | under("classes", self.gaussians.tensors())

    @classmethod
    def restore(cls, tensors: Mapping[str, Tensor]) -> LatentSpace:
        gaussians = Gaussians.restore(within("classes", tensors))
        return cls(tensors["centre"], tensors["scale"], gaussians, Neighbours(tensors["members"]))

    def embed(self, features: Tensor) -> Tensor:
        return F.normalize((features - self.centre).mul_(self.scale), dim=1)

    def factors(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The least Mahalanobis distance to a class, and 1 − the largest cosine to a member."""
        squares, dissimilarities = [], []
        for rows in map(self.embed, in_blocks(features, _ROWS_AT_ONCE)):
            squares.append(self.gaussians.squared_distances(rows).amin(1))
            dissimilarities.append(self.neighbours.cosine_distance(rows))
        return torch.cat(squares).sqrt(), torch.cat(dissimilarities)
