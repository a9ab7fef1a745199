"""The monitor's answer to: how likely is this prediction to be wrong?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

_LEAST_SLOPE = 1e-2
_LEAST_SHARE_OF_START = 1e-3  # the model's own odds always break ties


class Cases(NamedTuple):
    """Standard scores (inputs, cues), and which predictions were wrong."""

    z: Tensor
    wrong: Tensor


def _logistic(terms: np.ndarray, wrong: np.ndarray, start: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Weights of at least `least`, and an offset last. A unit Gaussian prior around `start` keeps them finite."""
    from scipy.optimize import minimize  # slow to import, and scoring does not need it
    from scipy.special import expit

    design = np.column_stack([terms, np.ones(len(terms))])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        z, offset = design @ weights, weights - start
        value = np.logaddexp(0, np.where(wrong, -z, z)).sum() + offset @ offset / 2
        return value, design.T @ (expit(z) - wrong) + offset

    return minimize(loss, start, jac=True, bounds=[*((bound, None) for bound in least), (None, None)]).x


class Risk(nn.Module):
    """sigmoid(offset + Σ weight × cue), with no negative weight. Heavy-tailed cues pass through asinh first."""

    def __init__(self, weights: Sequence[float], offset: float, heavy_tailed: Sequence[bool]) -> None:
        super().__init__()
        self.weights, self.offset = nn.Buffer(torch.tensor(weights, dtype=torch.float64)), offset
        self.heavy_tailed = nn.Buffer(torch.tensor(heavy_tailed))

    def refitted(self, clean: Cases, stressed: Cases | None, used: Sequence[bool] | None = None) -> "Risk":
        """Weigh the `used` cues on all cases, since clean ones hold few errors; then calibrate on the clean ones."""
        cases = [clean] if stressed is None else [clean, stressed]
        kept = np.ones(len(self.weights), bool) if used is None else np.array(used)
        terms = torch.cat([self._terms(z) for z, _ in cases]).numpy()[:, kept]
        wrong, count = torch.cat([wrong for _, wrong in cases]).numpy(), len(clean.wrong)
        start = np.append(self.weights.numpy()[kept], self.offset)
        fitted = _logistic(terms, wrong, start, _LEAST_SHARE_OF_START * start[:-1])
        odds = terms[:count] @ fitted[:-1] + fitted[-1]
        slope, shift = _logistic(odds[:, None], wrong[:count], np.array([1.0, 0.0]), np.array([_LEAST_SLOPE]))
        weights = np.zeros(len(kept))
        weights[kept] = slope * fitted[:-1]
        return Risk(weights.tolist(), float(slope * fitted[-1] + shift), self.heavy_tailed.tolist())

    def _terms(self, z: Tensor) -> Tensor:
        return z.asinh().where(self.heavy_tailed, z)

    def parts(self, z: Tensor) -> Tensor:
        """What each cue adds to the log odds of an error."""
        return self.weights * self._terms(z)

    def forward(self, z: Tensor) -> Tensor:
        return (self.parts(z).sum(1) + self.offset).sigmoid()
