"""Temperature scaling (Guo et al., 2017)."""

import math

import torch.nn.functional as F
from torch import Tensor


def fit_temperature(logits: Tensor, labels: Tensor, limit: float, prior_deviation: float = math.inf) -> float:
    """The T from 1 / `limit` to `limit` with the least cross-entropy.

    A Gaussian prior on log T keeps it from running to that limit where the data holds no error.
    """
    from scipy.optimize import minimize_scalar  # slow to import, and scoring does not need it

    logits = logits.double()

    def loss(log_t: float) -> float:
        misfit = float(F.cross_entropy(logits / math.exp(log_t), labels, reduction="sum"))
        return misfit + (log_t / prior_deviation) ** 2 / 2

    return math.exp(minimize_scalar(loss, bounds=(-math.log(limit), math.log(limit))).x)
