"""The monitor's answer to: how likely is this prediction to be wrong?"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from misgiving.detectors.cues import APPEARANCE, kind_of

Cases = tuple[dict[str, Tensor], Tensor]  # cues, and which predictions were wrong


def _terms(cues: dict[str, Tensor], names: list[str]) -> Tensor:
    # These can be dozens of deviations out on an input that is still easy to classify.
    return torch.stack([cues[name].asinh() if kind_of(name) in APPEARANCE else cues[name] for name in names], 1)


def _logistic(terms: np.ndarray, wrong: np.ndarray, start: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Weights of at least `least`, and an offset last. A unit Gaussian prior around `start` keeps them finite."""
    from scipy.optimize import minimize  # slow to import, and scoring does not need it
    from scipy.special import expit

    design = np.column_stack([terms, np.ones(len(terms))])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        z, offset = design @ weights, weights - start
        return np.logaddexp(0, np.where(wrong, -z, z)).sum() + offset @ offset / 2, design.T @ (
            expit(z) - wrong
        ) + offset

    return minimize(loss, start, jac=True, bounds=[*((bound, None) for bound in least), (None, None)]).x


@dataclass(frozen=True)
class Risk:
    """sigmoid(offset + Σ weight × cue), with no negative weight."""

    weights: dict[str, float]
    offset: float

    @classmethod
    def of_the_model(cls, median: float, spread: float) -> "Risk":
        """The model's own 1 − p, given the scale of the cue `odds`."""
        return cls({"odds": spread}, median)

    def refitted(self, clean: Cases, stressed: Cases | None) -> "Risk":
        """Weigh the cues on all cases, since clean ones hold few errors; then calibrate on the clean ones alone."""
        names, cases = list(clean[0]), [clean] if stressed is None else [clean, stressed]
        terms = torch.cat([_terms(cues, names) for cues, _ in cases]).numpy()
        wrong, count = torch.cat([wrong for _, wrong in cases]).numpy(), len(clean[1])
        start = np.array([*(self.weights.get(name, 0.0) for name in names), self.offset])
        *weights, offset = _logistic(terms, wrong, start, 1e-3 * start[:-1])
        z = terms[:count] @ np.array(weights) + offset
        slope, shift = _logistic(z[:, None], wrong[:count], np.array([1.0, 0.0]), np.array([1e-2]))
        return Risk(
            {name: float(slope * w) for name, w in zip(names, weights, strict=True)}, float(slope * offset + shift)
        )

    def parts(self, cues: dict[str, Tensor]) -> dict[str, Tensor]:
        """What each cue adds to the log odds of an error."""
        terms = _terms(cues, list(self.weights)).unbind(1)
        return {name: weight * term for (name, weight), term in zip(self.weights.items(), terms, strict=True)}

    def __call__(self, cues: dict[str, Tensor]) -> Tensor:
        return (torch.stack(list(self.parts(cues).values())).sum(0) + self.offset).sigmoid()
