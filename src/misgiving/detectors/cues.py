"""The evidence that the monitor's `risk` and `novelty` combine."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from misgiving import taps
from misgiving.detectors.base import Reference
from misgiving.detectors.gaussians import Gaussians, principal_axes
from misgiving.detectors.products import inner_products
from misgiving.detectors.trust_lapse import LatentSpace
from misgiving.outputs import Outputs

APPEARANCE = ("texture", "flatness")
_LAYOUT_DIMENSIONS = 48
_ROWS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Latent:
    """The logarithm of TRUST-LAPSE's latent score."""

    kind: ClassVar[str] = "latent"
    space: LatentSpace

    @classmethod
    def fit(cls, features: Tensor, reference: Reference) -> "Latent":
        return cls(LatentSpace.of(features[reference.coreset], reference.labels[reference.coreset]))

    def __call__(self, features: Tensor, prediction: Tensor) -> Tensor:
        return torch.mul(*self.space.factors(features)).add(1e-12).log()


@dataclass(frozen=True, eq=False)
class Texture:
    """The logarithm of the Mahalanobis distance of a convolution's channel statistics from the nearest class."""

    kind: ClassVar[str] = "texture"
    scale: Tensor
    gaussians: Gaussians

    @classmethod
    def fit(cls, features: Tensor, reference: Reference) -> "Texture":
        deviation = features.std(0, correction=0)
        scale = 1 / (deviation + 1e-3 * deviation.mean() + 1e-12)
        return cls(scale, Gaussians.shared(features * scale, reference.labels))

    def __call__(self, features: Tensor, prediction: Tensor) -> Tensor:
        return self.gaussians.squared_distances(features * self.scale).amin(1).add(1e-12).log()


@dataclass(frozen=True, eq=False)
class Layout:
    """A second opinion: log(distance to the nearest example of the predicted class / to the nearest of any other).

    `members` (classes, most in a class, d) are unit vectors along the principal `axes`; a smaller class repeats some.
    """

    kind: ClassVar[str] = "layout"
    axes: Tensor
    members: Tensor

    @classmethod
    def fit(cls, features: Tensor, reference: Reference) -> "Layout":
        axes = principal_axes(F.normalize(features, dim=1), _LAYOUT_DIMENSIONS)[1].float()
        sketches, counts = F.normalize(features @ axes, dim=1), reference.labels.bincount()
        members = sketches.new_zeros(reference.train.logits.shape[1], int(counts.max()), axes.shape[1])
        for label, rows in enumerate(reference.labels.argsort().split(counts.tolist())):
            if len(rows):
                members[label] = sketches[rows[torch.arange(members.shape[1]) % len(rows)]]
        return cls(axes, members)

    def __call__(self, features: Tensor, prediction: Tensor) -> Tensor:
        sketches, members = F.normalize(features @ self.axes, dim=1), self.members.flatten(0, 1)
        cosines = [
            inner_products(rows, members).unflatten(1, self.members.shape[:2]).amax(2)
            for rows in sketches.split(_ROWS_AT_ONCE)
        ]
        distances = 1.01 - torch.cat(cosines).double()  # the 0.01 keeps rounding out of the ratio
        own = distances.gather(1, prediction.unsqueeze(1)).squeeze(1)
        return (own / distances.scatter(1, prediction.unsqueeze(1), torch.inf).amin(1)).log()


def _reader_for(feature: str) -> type[Latent | Texture | Layout]:
    return Texture if feature.endswith(taps.TEXTURE) else Layout if feature.endswith(taps.LAYOUT) else Latent


def kind_of(cue: str) -> str:
    return cue.partition(":")[0]


@dataclass(eq=False)
class Cues:
    """Named `odds`, `energy`, `variance`, or kind:feature. `scales` are their medians and spreads on held-out data."""

    readers: dict[str, Latent | Texture | Layout]
    scales: dict[str, list[float]]

    @classmethod
    def fit(cls, reference: Reference) -> tuple["Cues", dict[str, Tensor]]:
        """Also returns the standard scores of the held-out data."""
        cues = cls({name: _reader_for(name).fit(x, reference) for name, x in reference.train.features.items()}, {})
        for name, values in (raw := cues._raw(reference.val)).items():
            low, median, high = values.quantile(values.new_tensor([0.16, 0.5, 0.84])).tolist()
            cues.scales[name] = [median, max((high - low) / 2, 1e-2)]
        return cues, cues._standardised(raw)

    @property
    def tapped(self) -> bool:
        return any(isinstance(reader, Texture) for reader in self.readers.values())

    def __call__(self, outputs: Outputs) -> dict[str, Tensor]:
        """Standard scores, in float64."""
        return self._standardised(self._raw(outputs))

    def _standardised(self, raw: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: (raw[name] - median) / spread for name, (median, spread) in self.scales.items()}

    def _raw(self, outputs: Outputs) -> dict[str, Tensor]:
        odds = outputs.log_odds
        raw = {"odds": -odds, "energy": -outputs.logits.double().logsumexp(1)}
        if outputs.variance is not None:  # that of the log odds: what the variance knows beyond the odds themselves
            slope = (2 * (F.logsigmoid(odds) + F.logsigmoid(-odds))).exp()
            raw["variance"] = (outputs.variance / slope.clamp_min(1e-300)).clamp(1e-12, 1e12).log()
        for name, reader in self.readers.items():
            raw[f"{reader.kind}:{name}"] = reader(outputs.features[name], outputs.prediction)
            if isinstance(reader, Texture):
                raw[f"flatness:{name}"] = taps.flatness(outputs.features[name])
            elif isinstance(reader, Latent) and not self.tapped:  # nothing else would see too strong a response
                raw[f"magnitude:{name}"] = reader.space.magnitude(outputs.features[name])
        return raw

    def tensors(self) -> dict[str, Tensor]:
        return {
            key: t for index, reader in enumerate(self.readers.values()) for key, t in _flat(reader, str(index)).items()
        }

    @classmethod
    def restore(cls, features: list[str], scales: dict[str, list[float]], tensors: dict[str, Tensor]) -> "Cues":
        return cls({name: _rebuilt(_reader_for(name), str(i), tensors) for i, name in enumerate(features)}, scales)


def _flat(value: Any, key: str) -> dict[str, Tensor]:
    """The tensors in nested dataclasses, under the dotted names of their fields. Bundles depend on those names."""
    if isinstance(value, Tensor):
        return {key: value}
    return {
        k: t for field in fields(value) for k, t in _flat(getattr(value, field.name), f"{key}.{field.name}").items()
    }


def _rebuilt(kind: Any, key: str, tensors: dict[str, Tensor]) -> Any:
    return (
        tensors[key] if kind is Tensor else kind(*(_rebuilt(f.type, f"{key}.{f.name}", tensors) for f in fields(kind)))
    )
