"""The monitor's answer to: how unlike the training data is this input?"""

import torch
from torch import Tensor

from misgiving.detectors.signals import kind_of

# What the early layers say, and what the last ones say, count alike.
_GROUPS = (("texture",), ("latent", "odds"))


def novelty(signals: dict[str, Tensor]) -> Tensor:
    """Fisher's way of joining tests: each signal's surprise, −log of its normal tail, averaged in each group.

    No novel data is needed, and one signal far out in its tail is enough.
    """
    groups = [[z for name, z in signals.items() if kind_of(name) in kinds] for kinds in _GROUPS]
    return torch.stack([-torch.special.log_ndtr(-torch.stack(group)).mean(0) for group in groups if group]).sum(0)
