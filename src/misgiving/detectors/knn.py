"""Deep nearest neighbours (Sun et al., 2022)."""

from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.errors import ConfigError
from misgiving.features.neighbours import Neighbours
from misgiving.features.outputs import Outputs


class KNN(Detector):
    """The distance between unit-length features, to the k-th nearest reference sample."""

    name = "knn"

    def __init__(self, k: int = 10) -> None:
        if k < 1:
            raise ConfigError(f"knn needs k of at least 1, not {k}.")
        self.k = k

    def _fit(self, reference: Reference) -> None:
        self.neighbours = Neighbours.among(reference.train.embedding)

    def _score(self, outputs: Outputs) -> Tensor:
        return (2 * self.neighbours.cosine_distance(outputs.embedding, self.k)).sqrt()
