"""The monitor's answer to: how unlike the training data is this input?"""

from typing import Any

import torch
from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.detectors.gaussians import Gaussians
from misgiving.detectors.neighbours import Neighbours
from misgiving.detectors.trust_lapse import LatentSpace
from misgiving.outputs import Outputs


class Novelty(Detector):
    """The TRUST-LAPSE latent score; over several layers, its geometric mean, which no layer's scale can dominate."""

    name = "novelty"

    def _fit(self, reference: Reference) -> None:
        rows = reference.coreset
        self.labels, self.ids = reference.labels[rows], [reference.ids[row] for row in rows.tolist()]
        self.spaces = {name: LatentSpace.of(x[rows], self.labels) for name, x in reference.train.features.items()}

    def _score(self, outputs: Outputs) -> Tensor:
        scores = [torch.mul(*space.factors(outputs.features[name])) for name, space in self.spaces.items()]
        return torch.stack(scores).log().mean(0).exp()

    @property
    def widths(self) -> dict[str, int]:
        return {name: space.neighbours.members.shape[1] for name, space in self.spaces.items()}

    def nearest(self, outputs: Outputs, count: int) -> list[list[tuple[str, int]]]:
        """For each input, the id and class number of the nearest coreset members in the last layer."""
        name, space = next(reversed(self.spaces.items()))
        rows = space.neighbours.nearest(outputs.features[name], count)
        pairs = zip(rows.tolist(), self.labels[rows].tolist(), strict=True)
        return [[(self.ids[row], label) for row, label in zip(*pair, strict=True)] for pair in pairs]

    def state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        tensors = {"labels": self.labels}
        for index, space in enumerate(self.spaces.values()):
            tensors |= {f"{index}.{name}": getattr(space.gaussians, name) for name in _GAUSSIAN_FIELDS}
            tensors[f"{index}.members"] = space.neighbours.members
        return {"layers": list(self.spaces), "ids": self.ids}, tensors

    @classmethod
    def restore(cls, facts: dict[str, Any], tensors: dict[str, Tensor]) -> "Novelty":
        detector = cls()
        detector.labels, detector.ids, detector.fitted = tensors["labels"], facts["ids"], True
        detector.spaces = {
            layer: LatentSpace(
                Gaussians(*(tensors[f"{index}.{name}"] for name in _GAUSSIAN_FIELDS)),
                Neighbours(tensors[f"{index}.members"]),
            )
            for index, layer in enumerate(facts["layers"])
        }
        return detector


_GAUSSIAN_FIELDS = ("centre", "means", "axes", "inverse_floor")
