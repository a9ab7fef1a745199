"""The monitor's answer to: how unlike the training data is this input?"""

import math
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from misgiving.errors import ConfigError
from misgiving.features.reference import Reference
from misgiving.monitor.cues import Cue, Texture


class Novelty(nn.Module):
    """Fisher's way of joining tests. No novel data is needed, and one cue far out in its tail is enough."""

    def __init__(self, weights: Sequence[float], two_sided: Sequence[bool]) -> None:
        super().__init__()
        self.weights = nn.Buffer(torch.tensor(weights, dtype=torch.float64))
        self.two_sided = nn.Buffer(torch.tensor(two_sided))

    @classmethod
    def of(cls, cues: Sequence[Cue], reference: Reference, evidence: str) -> "Novelty":
        """Cues of one name share a weight of 1."""
        if evidence not in ("all", "texture") or (evidence == "texture" and not reference.train.textures):
            raise ConfigError(f"novelty must be all or, for a network with convolutions, texture; not {evidence!r}.")
        tails = [cue.tail_for(reference) for cue in cues]
        if evidence == "texture":
            tails = ["upper" if isinstance(cue, Texture) else None for cue in cues]
        counts = Counter(cue.name for cue in cues)
        weights = [1 / counts[cue.name] if tail else 0.0 for cue, tail in zip(cues, tails, strict=True)]
        return cls(weights, [tail == "both" for tail in tails])

    def parts(self, z: Tensor) -> Tensor:
        """What each cue adds, from its standard scores: −log of the normal tail."""
        surprise = -torch.special.log_ndtr(-z.abs().where(self.two_sided, z))
        return self.weights * (surprise - math.log(2)).where(self.two_sided, surprise)

    def forward(self, z: Tensor) -> Tensor:
        return self.parts(z).sum(1)
