"""Cues from the feature maps of early convolutions."""

from collections.abc import Mapping
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from misgiving.features import maps
from misgiving.features.gaussians import Gaussians, principal_axes
from misgiving.features.outputs import Outputs
from misgiving.features.reference import Reference
from misgiving.monitor.cues.base import Cue
from misgiving.nn.products import inner_products
from misgiving.utils.batches import in_blocks
from misgiving.utils.tensors import under, within

_LAYOUT_DIMENSIONS = 48
_ROWS_AT_ONCE = 256


def _textures_of(layer: str, outputs: Outputs) -> Tensor:
    """Those of all convolutions side by side. Bundles of release 0.1 have a cue for each `layer`."""
    return (
        outputs.textures[layer]
        if layer
        else torch.cat([outputs.textures[name] for name in sorted(outputs.textures)], 1)
    )


class Texture(Cue):
    """The logarithm of the Mahalanobis distance of the convolutions' channel statistics from the nearest class."""

    name = "texture"
    wording = "unusual texture, colour or spectrum"
    part = "appearance"
    in_risk = "never"
    heavy_tailed = True
    scale: Tensor

    def __init__(self, layer: str, scale: Tensor, gaussians: Gaussians) -> None:
        super().__init__(layer, scale=scale)
        self.gaussians = gaussians

    @classmethod
    def fit(cls, reference: Reference) -> list[Self]:
        if not reference.train.textures:
            return []
        textures = _textures_of("", reference.train)
        deviation = textures.std(0, correction=0)
        scale = 1 / (deviation + 1e-3 * deviation.mean() + 1e-12)
        return [cls("", scale, Gaussians.shared(textures * scale, reference.labels))]

    def forward(self, outputs: Outputs) -> Tensor:
        distances = self.gaussians.squared_distances(_textures_of(self.layer, outputs) * self.scale)
        return (distances.amin(1) + 1e-12).log()

    def tensors(self) -> dict[str, Tensor]:
        return {"scale": self.scale} | under("classes", self.gaussians.tensors())

    @classmethod
    def restore(cls, layer: str, tensors: Mapping[str, Tensor]) -> Self:
        return cls(layer, tensors["scale"], Gaussians.restore(within("classes", tensors)))


class Flatness(Cue):
    """Minus the mean log deviation of the first convolution's channels."""

    name = "flatness"
    wording = "unusual contrast or level"
    tail = "both"
    part = "appearance"
    in_risk = "never"
    heavy_tailed = True

    @classmethod
    def fit(cls, reference: Reference) -> list[Self]:
        """For images only: a signal's level often is its class."""
        are_images = reference.kind is None or len(reference.kind.shape) == 3
        return [cls(layer) for layer in list(reference.train.textures)[:are_images]]

    def novelty_weight(self, reference: Reference) -> float:
        """General features see a loss of contrast themselves, and photos vary too much in it."""
        return reference.collapse

    def forward(self, outputs: Outputs) -> Tensor:
        return maps.flatness(outputs.textures[self.layer])


class Layout(Cue):
    """A second opinion: log(distance to the nearest example of the predicted class / to the nearest of any other).

    `members` (classes, most in a class, d) are unit vectors along the principal `axes`; a smaller class repeats some.
    """

    name = "layout"
    wording = "its likeness to another class"
    tail = None
    in_risk = "shifted"
    axes: Tensor
    members: Tensor

    @classmethod
    def fit(cls, reference: Reference) -> list[Self]:
        cues, counts = [], reference.labels.bincount().tolist()
        for layer, layouts in reference.train.layouts.items():
            axes = principal_axes(F.normalize(layouts, dim=1), _LAYOUT_DIMENSIONS)[1].float()
            sketches = F.normalize(layouts @ axes, dim=1)
            members = sketches.new_zeros(reference.train.logits.shape[1], max(counts), axes.shape[1])
            for label, rows in enumerate(reference.labels.argsort().split(counts)):
                if len(rows):
                    members[label] = sketches[rows[torch.arange(max(counts)) % len(rows)]]
            cues.append(cls(layer, axes=axes, members=members))
        return cues

    def forward(self, outputs: Outputs) -> Tensor:
        sketches = F.normalize(outputs.layouts[self.layer] @ self.axes, dim=1)
        cosines = [
            inner_products(rows, self.members.flatten(0, 1)).unflatten(1, self.members.shape[:2]).amax(2)
            for rows in in_blocks(sketches, _ROWS_AT_ONCE)
        ]
        distances = 1.01 - torch.cat(cosines).double()  # the 0.01 keeps rounding out of the ratio
        predicted = outputs.prediction.unsqueeze(1)
        return (distances.gather(1, predicted)[:, 0] / distances.scatter(1, predicted, torch.inf).amin(1)).log()
