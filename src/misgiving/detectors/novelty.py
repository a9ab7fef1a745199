"""The monitor's answer to: how unlike the training data is this input?"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from misgiving.detectors.cues import APPEARANCE, kind_of
from misgiving.errors import ConfigError


@dataclass(frozen=True)
class Novelty:
    """Fisher's way of joining tests. No novel data is needed, and one cue far out in its tail is enough.

    Both tails count for the kinds in `two_sided`.
    """

    kinds: list[str]
    two_sided: list[str]

    @classmethod
    def of(cls, evidence: str, tapped: bool) -> "Novelty":
        if evidence not in ("all", "texture") or (evidence == "texture" and not tapped):
            raise ConfigError(f"novelty must be all or, for a network with convolutions, texture; not {evidence!r}.")
        if evidence == "texture":
            return cls(["texture"], [])
        if not tapped:  # the features alone can then see a confident novel input, and the logits would drown them
            return cls(["latent", "magnitude"], [])
        # A smooth image lies closer to the mean texture than any real one does.
        return cls([*APPEARANCE, "latent", "odds", "energy"], list(APPEARANCE))

    def __call__(self, cues: dict[str, Tensor]) -> Tensor:
        return torch.stack(list(self.parts(cues).values())).sum(0)

    def parts(self, cues: dict[str, Tensor]) -> dict[str, Tensor]:
        """For each kind, its cues' mean of −log of the normal tail."""
        groups = {kind: [z for name, z in cues.items() if kind_of(name) == kind] for kind in self.kinds}
        return {kind: self._surprise(kind, torch.stack(group)).mean(0) for kind, group in groups.items() if group}

    def _surprise(self, kind: str, z: Tensor) -> Tensor:
        if kind in self.two_sided:
            return -torch.special.log_ndtr(-z.abs()) - math.log(2)
        return -torch.special.log_ndtr(-z)
