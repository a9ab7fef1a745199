"""The monitor's answer to: how unlike the training data is this input?"""

import math

import torch
from torch import Tensor

from misgiving.detectors.signals import APPEARANCE, kind_of

_KINDS = (*APPEARANCE, "latent", "odds", "energy")


def novelty(signals: dict[str, Tensor]) -> Tensor:
    """Fisher's way of joining tests. No novel data is needed, and one signal far out in its tail is enough."""
    return torch.stack(list(surprises(signals).values())).sum(0)


def surprises(signals: dict[str, Tensor]) -> dict[str, Tensor]:
    """For each kind, its signals' mean of −log of the normal tail.

    Without taps only the features count: they alone can then see a confident novel input, and the logits would drown
    them.
    """
    kinds = _KINDS if any(kind_of(name) in APPEARANCE for name in signals) else ("latent", "magnitude")
    groups = {kind: [_surprise(kind, z) for name, z in signals.items() if kind_of(name) == kind] for kind in kinds}
    return {kind: torch.stack(group).mean(0) for kind, group in groups.items() if group}


def _surprise(kind: str, z: Tensor) -> Tensor:
    # A smooth image lies closer to the mean texture than any real one does, so both tails count.
    return -torch.special.log_ndtr(-z.abs()) - math.log(2) if kind in APPEARANCE else -torch.special.log_ndtr(-z)
