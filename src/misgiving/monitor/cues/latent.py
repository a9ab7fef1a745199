"""Cues from a layer's features."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor

from misgiving.features.latent_space import LatentSpace
from misgiving.features.outputs import Outputs
from misgiving.features.reference import Reference
from misgiving.monitor.cues.base import Cue


class Latent(Cue):
    """The logarithm of TRUST-LAPSE's latent score."""

    name = "latent"
    wording = "its distance from every class"

    def __init__(self, layer: str, space: LatentSpace) -> None:
        super().__init__(layer)
        self.space = space

    @classmethod
    def fit(cls, reference: Reference) -> list[Self]:
        return [cls(layer, reference.latent_space(layer)) for layer in reference.train.features]

    def forward(self, outputs: Outputs) -> Tensor:
        distance, dissimilarity = self.space.factors(outputs.features[self.layer])
        return (distance * dissimilarity + 1e-12).log()

    def tensors(self) -> dict[str, Tensor]:
        return self.space.tensors()

    @classmethod
    def restore(cls, layer: str, tensors: Mapping[str, Tensor]) -> Self:
        return cls(layer, LatentSpace.restore(tensors))


class Magnitude(Cue):
    """The logarithm of the length that the latent score discards. Textures, where there are any, see the same."""

    name = "magnitude"
    wording = "unusually strong features"
    centre: Tensor
    scale: Tensor

    @classmethod
    def fit(cls, reference: Reference) -> list[Self]:
        spaces = {layer: reference.latent_space(layer) for layer in reference.train.features}
        cues = [cls(layer, centre=space.centre, scale=space.scale) for layer, space in spaces.items()]
        return [] if reference.train.textures else cues

    def forward(self, outputs: Outputs) -> Tensor:
        standardised = (outputs.features[self.layer] - self.centre) * self.scale
        return (torch.linalg.vector_norm(standardised, dim=1).double() + 1e-12).log()
