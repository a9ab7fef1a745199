"""The monitor's answer to: how unlike the training data is this input, in what it is and in how it looks?"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from misgiving.errors import ConfigError
from misgiving.features.reference import Reference
from misgiving.monitor.cues import Cue, Texture

# An appearance must be this many times as rare as a content, to count as much. Collapsed features miss more of what
# is far from the training data, so the appearance then counts sooner.
_RARITY_FOR_GENERAL_FEATURES, _RARITY_FOR_COLLAPSED_ONES = 20, 5
_TAIL_START, _TAIL_END = 0.8, 0.985
_LEAST_SCALE = 0.05


@dataclass(frozen=True)
class TailFit:
    """A logistic distribution with the upper tail of the clean data."""

    centre: float
    scale: float

    @classmethod
    def of(cls, values: Tensor) -> TailFit:
        start, end = values.quantile(values.new_tensor([_TAIL_START, _TAIL_END])).tolist()
        # The mean excess over `start`, cut off at `end` so that a few stray inputs do not widen it.
        excess = float((values.clamp(start, end) - start).mean())
        scale = max(_LEAST_SCALE, excess / math.log(_TAIL_END / _TAIL_START))
        return cls(start - scale * math.log(_TAIL_START / (1 - _TAIL_START)), scale)


@dataclass(frozen=True)
class Tails:
    """`discount` is taken off the appearance before it is joined with the content."""

    content: TailFit
    appearance: TailFit
    discount: float


class Novelty(nn.Module):
    """`content` and `appearance` are each about −log of the share of clean inputs that score higher.

    Each is a weighted sum of its cues, read off its `tails`. `novelty` is a soft maximum of the two, so that neither
    adds its noise to the other. Without tails the cues are joined by Fisher's method, as in bundles of release 0.1.
    """

    def __init__(
        self, cues: Sequence[Cue], weights: Sequence[float], two_sided: Sequence[bool], tails: Tails | None
    ) -> None:
        super().__init__()
        self.weights = nn.Buffer(torch.tensor(weights, dtype=torch.float64))
        self.two_sided, self.tails = nn.Buffer(torch.tensor(two_sided)), tails
        belongs = [(cue.part == "content", cue.part == "appearance") for cue in cues]
        self.belongs = nn.Buffer(torch.tensor(belongs, dtype=torch.float64))
        if tails is not None:
            centres, scales = torch.tensor(
                [(tail.centre, tail.scale) for tail in (tails.content, tails.appearance)], dtype=torch.float64
            ).T
            self.centres, self.scales = nn.Buffer(centres.contiguous()), nn.Buffer(scales.contiguous())

    @classmethod
    def fit(cls, cues: Sequence[Cue], weights: Sequence[float], z: Tensor, collapse: float) -> Novelty:
        """`z` are the standard scores of clean data. No novel data is needed."""
        two_sided = [cue.tail == "both" for cue in cues]
        unscaled = cls(cues, weights, two_sided, Tails(TailFit(0, 1), TailFit(0, 1), 0))
        sums, used = (unscaled.parts(z) @ unscaled.belongs).T, unscaled.weights @ unscaled.belongs > 0
        # A part without cues stays near 0.
        content, appearance = [
            TailFit.of(values) if is_used else TailFit(30, 1) for values, is_used in zip(sums, used, strict=True)
        ]
        discount = (1 - collapse) * math.log(_RARITY_FOR_GENERAL_FEATURES) + collapse * math.log(
            _RARITY_FOR_COLLAPSED_ONES
        )
        return cls(cues, weights, two_sided, Tails(content, appearance, discount))

    def parts(self, z: Tensor) -> Tensor:
        """What each cue adds. A very familiar value does not cancel another cue's alarm."""
        z = z.abs().where(self.two_sided, z)
        if self.tails is not None:
            return self.weights * F.elu(z)
        surprise = -torch.special.log_ndtr(-z)
        return self.weights * (surprise - math.log(2)).where(self.two_sided, surprise)

    def forward(self, z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`novelty`, `content` and `appearance`."""
        sums = self.parts(z) @ self.belongs
        if self.tails is None:
            return sums.sum(1), sums[:, 0], sums[:, 1]
        content, appearance = F.softplus((sums - self.centres) / self.scales).unbind(1)
        return torch.logaddexp(content, appearance - self.tails.discount), content, appearance


def novelty_weights(cues: Sequence[Cue], reference: Reference, evidence: str) -> list[float]:
    """With the `evidence` "texture", only the textures count."""
    if evidence not in ("all", "texture") or (evidence == "texture" and not reference.train.textures):
        raise ConfigError(f"novelty must be all or, for a network with convolutions, texture; not {evidence!r}.")
    counts = Counter(cue.name for cue in cues)
    counted = [cue.tail is not None and (evidence == "all" or isinstance(cue, Texture)) for cue in cues]
    return [
        cue.novelty_weight(reference) / counts[cue.name] if is_counted else 0.0
        for cue, is_counted in zip(cues, counted, strict=True)
    ]
