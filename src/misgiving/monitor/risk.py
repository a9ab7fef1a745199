"""The monitor's answer to: how likely is this prediction to be wrong?"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from misgiving.features.reference import Reference
from misgiving.monitor.cues import Cue, Odds

_HALF_SHIFTED = 3.5  # the appearance that 3% of clean inputs exceed
_RARE = 1.5, 3.0  # the standard scores between which a cue "when_rare" grows
_SHARES_OF_RARE_CONTENT = 1.0, 0.5, 0.25, 0.0
_LEAST_SLOPE = 1e-2
_LEAST_SHARE_OF_THE_ODDS = 0.03  # the model's own odds always break ties
_FREE_DEVIATION, _RELATIVE_DEVIATION, _WIDE_DEVIATION = 0.5, 0.5, 3.0  # of the priors of weights


class Cases(NamedTuple):
    """Standard scores (inputs, cues), the `appearance`, and which predictions were wrong."""

    z: Tensor
    appearance: Tensor
    wrong: Tensor


class Risk(nn.Module):
    """Two logistic regressions without negative weights: one for familiar inputs, and one for shifted ones.

    `weights` are (2, cues). The log odds move from the first to the second as the appearance becomes unusual.
    """

    def __init__(self, cues: Sequence[Cue], weights: Sequence[Any], offsets: Sequence[float]) -> None:
        super().__init__()
        self.weights = nn.Buffer(torch.tensor(np.array(weights), dtype=torch.float64))
        self.offsets = nn.Buffer(torch.tensor(np.array(offsets), dtype=torch.float64))
        self.heavy_tailed = nn.Buffer(torch.tensor([cue.heavy_tailed for cue in cues]))
        self.when_rare = nn.Buffer(torch.tensor([cue.in_risk == "when_rare" for cue in cues]))

    def terms(self, z: Tensor) -> Tensor:
        return (z.clamp(*_RARE) - _RARE[0]).where(self.when_rare, z.asinh().where(self.heavy_tailed, z))

    def parts(self, z: Tensor, appearance: Tensor) -> Tensor:
        """What each cue adds to the log odds of an error."""
        return self.terms(z) * torch.lerp(self.weights[0], self.weights[1], _shift(appearance).unsqueeze(1))

    def log_odds(self, z: Tensor, appearance: Tensor) -> Tensor:
        familiar, shifted = torch.addmm(self.offsets, self.terms(z), self.weights.T).unbind(1)
        return torch.lerp(familiar, shifted, _shift(appearance))

    def losses(self, cases: Cases) -> Tensor:
        """Minus the log likelihood of each case."""
        odds = self.log_odds(cases.z, cases.appearance)
        return F.softplus(odds.where(~cases.wrong, -odds))

    def calibrated_on(self, clean: Cases) -> Risk:
        """A new slope and offset, which leave the order of all inputs as it is."""
        odds = self.log_odds(clean.z, clean.appearance).numpy()
        slope, offset = _slope_and_offset(odds, clean.wrong.numpy(), (0.5, _WIDE_DEVIATION))
        self.weights, self.offsets = slope * self.weights, slope * self.offsets + offset
        return self

    def forward(self, z: Tensor, appearance: Tensor) -> Tensor:
        return self.log_odds(z, appearance).sigmoid()


def _shift(appearance: Tensor) -> Tensor:
    return (appearance - _HALF_SHIFTED).sigmoid()


def _logistic(
    terms: np.ndarray, wrong: np.ndarray, start: np.ndarray, deviations: np.ndarray, least: np.ndarray
) -> np.ndarray:
    """Weights of at least `least`, under Gaussian priors around `start`. A deviation of 0 keeps a weight as it is."""
    from scipy.optimize import minimize  # slow to import, and scoring does not need it
    from scipy.special import expit

    design, at_start = terms * deviations, terms @ start

    def loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
        odds = at_start + design @ steps
        value = np.logaddexp(0, np.where(wrong, -odds, odds)).sum() + steps @ steps / 2
        return value, design.T @ (expit(odds) - wrong) + steps

    bounds = [(bound, None) for bound in np.minimum(0, (least - start) / np.maximum(deviations, 1e-300))]
    return start + deviations * minimize(loss, np.zeros(len(start)), jac=True, bounds=bounds).x


def _slope_and_offset(odds: np.ndarray, wrong: np.ndarray, deviations: tuple[float, float]) -> np.ndarray:
    terms = np.column_stack([odds, np.ones(len(odds))])
    return _logistic(terms, wrong, np.array([1.0, 0.0]), np.array(deviations), np.array([_LEAST_SLOPE, -np.inf]))


class RiskFitting:
    """Starts from the model's own 1 − p, whose log odds are `spread` × z + `median` for the cue `Odds`."""

    def __init__(self, cues: Sequence[Cue], reference: Reference, median: float, spread: float) -> None:
        self.cues, self.is_odds = cues, np.array([isinstance(cue, Odds) for cue in cues])
        self.own = Risk(cues, [spread * self.is_odds] * 2, [median] * 2)
        self.median, self.spread, counts = median, spread, Counter(cue.name for cue in cues)
        priors = [None if cue.in_risk == "never" else cue.risk_prior(reference) for cue in cues]
        self.priors = np.array([(prior or 0) / counts[cue.name] for cue, prior in zip(cues, priors, strict=True)])
        self.is_free = np.array([prior is None for prior in priors])

    def fit(self, clean: Cases, stressed: Cases | None, used: Sequence[bool] | None = None) -> Risk:
        """Clean data holds few errors, so its weights stay near their priors."""
        kept = np.ones(len(self.cues), bool) if used is None else np.array(used)
        rare, kept = kept & self.own.when_rare.numpy(), kept & ~self.own.when_rare.numpy()
        terms, wrong = self._design(clean)
        start = np.append(self.priors * kept * self.spread / (self.priors * kept).sum() ** 0.5, self.median)
        slope, offset = _slope_and_offset(terms @ start, wrong, (1.0, _WIDE_DEVIATION))
        start = slope * start + np.eye(len(start))[-1] * offset
        familiar = shifted = self._weights(terms, wrong, start, kept, ("always",))
        if stressed is not None:
            shifted = self._weights(*self._design(stressed), start, kept, ("always", "shifted"))
            shifted = self._on_the_same_scale(familiar, shifted, clean, stressed)
        weights, offsets = np.array([familiar[:-1], shifted[:-1]]), [familiar[-1], shifted[-1]]
        return self._with_rare_content(weights, offsets, self.priors * rare * (start[:-1] @ self.is_odds), clean)

    def _with_rare_content(self, weights: np.ndarray, offsets: list[float], added: np.ndarray, clean: Cases) -> Risk:
        """As much of `added` as leaves the clean errors ranked no worse than the model's own odds rank them."""

        def rank_sum(risk: Risk) -> int:
            return int(risk.log_odds(clean.z, clean.appearance).argsort().argsort()[clean.wrong].sum())

        candidates = [Risk(self.cues, weights + share * added, offsets) for share in _SHARES_OF_RARE_CONTENT]
        if not len(clean.wrong):
            return candidates[-1]
        by_the_odds = rank_sum(self.own)
        return next((risk for risk in candidates if rank_sum(risk) >= by_the_odds), candidates[-1])

    def _design(self, cases: Cases) -> tuple[np.ndarray, np.ndarray]:
        return np.column_stack([self.own.terms(cases.z).numpy(), np.ones(len(cases.z))]), cases.wrong.numpy()

    def _weights(
        self, terms: np.ndarray, wrong: np.ndarray, start: np.ndarray, kept: np.ndarray, roles: tuple[str, ...]
    ) -> np.ndarray:
        takes_part = kept & np.array([cue.in_risk in roles for cue in self.cues])
        deviations = np.where(self.is_free, _FREE_DEVIATION, _RELATIVE_DEVIATION * start[:-1]) * takes_part
        least = _LEAST_SHARE_OF_THE_ODDS * start[:-1] * self.is_odds
        return _logistic(terms, wrong, start, np.append(deviations, _WIDE_DEVIATION), np.append(least, -np.inf))

    def _on_the_same_scale(
        self, familiar: np.ndarray, shifted: np.ndarray, clean: Cases, stressed: Cases
    ) -> np.ndarray:
        """Stress makes errors far commoner than an unusual appearance alone does, so the offset is found anew."""
        cases = Cases(*map(torch.cat, zip(clean, stressed, strict=True)))
        (terms, wrong), share = self._design(cases), _shift(cases.appearance).numpy()
        columns = np.column_stack(
            [(1 - share) * (terms @ familiar), share * (terms @ shifted), share, np.ones(len(share))]
        )
        least = np.array([_LEAST_SLOPE, _LEAST_SLOPE, -np.inf, -np.inf])
        _, slope, offset, _ = _logistic(columns, wrong, np.array([1.0, 1, 0, 0]), np.array([0, 0.5, 1, 1]), least)
        return slope * shifted + np.eye(len(shifted))[-1] * offset
