"""Cues from a layer's features."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor

from misgiving.features.latent_space import LatentSpace, standardisation
from misgiving.features.outputs import WITNESS, Outputs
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
        return [cls(layer, reference.latent_space(layer)) for layer in reference.train.features if layer != WITNESS]

    def forward(self, outputs: Outputs) -> Tensor:
        distance, dissimilarity = self.space.factors(outputs.features[self.layer])
        return (distance * dissimilarity + 1e-12).log()

    def tensors(self) -> dict[str, Tensor]:
        return self.space.tensors()

    @classmethod
    def restore(cls, layer: str, tensors: Mapping[str, Tensor]) -> Self:
        return cls(layer, LatentSpace.restore(tensors))


class Magnitude(Cue):
    """The logarithm of the standardised features' length. Textures, where there are any, see the same and more."""

    name = "magnitude"
    wording = "an unusually strong or weak response of the model"
    tail = "both"
    part = "appearance"
    in_risk = "never"
    centre: Tensor
    scale: Tensor

    @classmethod
    def fit(cls, reference: Reference) -> list[Self]:
        layers = {} if reference.train.textures else reference.train.features
        scales = {layer: standardisation(features) for layer, features in layers.items() if layer != WITNESS}
        return [cls(layer, centre=centre, scale=scale) for layer, (centre, scale) in scales.items()]

    def forward(self, outputs: Outputs) -> Tensor:
        standardised = (outputs.features[self.layer] - self.centre) * self.scale
        return (torch.linalg.vector_norm(standardised, dim=1).double() + 1e-12).log()
