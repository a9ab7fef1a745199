"""The monitor's answer to: how unlike the training data is this input?"""

import torch
from torch import Tensor

from misgiving.detectors.signals import kind_of

KINDS = ("texture", "latent", "odds", "energy")


def novelty(signals: dict[str, Tensor]) -> Tensor:
    """Fisher's way of joining tests: the sum over kinds of their signals' mean surprise, −log of the normal tail.

    No novel data is needed, and one signal far out in its tail is enough. Without texture the latent score stands
    alone: it is then the only signal that sees a confident novel input, and the logits would drown it.
    """
    kinds = KINDS if any(kind_of(name) == "texture" for name in signals) else ("latent",)
    groups = [[z for name, z in signals.items() if kind_of(name) == kind] for kind in kinds]
    return torch.stack([-torch.special.log_ndtr(-torch.stack(group)).mean(0) for group in groups if group]).sum(0)
