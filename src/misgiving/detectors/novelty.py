"""The monitor's answer to: how unlike the training data is this input?"""

import math

import torch
from torch import Tensor

from misgiving.detectors.signals import APPEARANCE, kind_of

KINDS = (*APPEARANCE, "latent", "odds", "energy")


def novelty(signals: dict[str, Tensor]) -> Tensor:
    """Fisher's way of joining tests: the sum over kinds of their signals' mean surprise, −log of the normal tail.

    No novel data is needed, and one signal far out in its tail is enough. Without taps the latent score stands
    alone: it is then the only signal that sees a confident novel input, and the logits would drown it.
    """
    kinds = KINDS if any(kind_of(name) in APPEARANCE for name in signals) else ("latent",)
    groups = [[_surprise(kind, z) for name, z in signals.items() if kind_of(name) == kind] for kind in kinds]
    return torch.stack([torch.stack(group).mean(0) for group in groups if group]).sum(0)


def _surprise(kind: str, z: Tensor) -> Tensor:
    # A smooth image lies closer to the mean texture than any real one does, so both tails count.
    return -torch.special.log_ndtr(-z.abs()) - math.log(2) if kind in APPEARANCE else -torch.special.log_ndtr(-z)
