"""Which of several methods are the best, and which beat a baseline, by more than chance."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import comb
from typing import NamedTuple

import numpy as np

from misgiving.metrics.paired import Estimate, over_inputs, over_seeds

LEVEL = 0.05


class Result:
    """One method's figure on one task, for each seed."""

    def __init__(self, by_seed: Mapping[int, Estimate]) -> None:
        self.by_seed = by_seed

    @cached_property
    def mean(self) -> Estimate:
        estimates = list(self.by_seed.values())
        return estimates[0] if len(estimates) == 1 else Estimate.mean_of(estimates)


class Gap(NamedTuple):
    """One method's figure less another's. `p_seeds` is None unless they share at least two seeds."""

    value: float
    p_inputs: float
    p_seeds: float | None

    @classmethod
    def between(cls, first: Result, second: Result) -> "Gap":
        found, seeds = over_inputs(first.mean, second.mean), sorted(first.by_seed.keys() & second.by_seed.keys())
        if len(seeds) < 2:
            return cls(found.value, found.p, None)
        by_seed = over_seeds(*(np.array([one.by_seed[seed].value for seed in seeds]) for one in (first, second)))
        return cls(found.value, found.p, by_seed.p if by_seed.value * found.value > 0 else 1.0)

    @property
    def is_real(self) -> bool:
        """It must hold for other test inputs, and for other seeds."""
        return max(self.p_inputs, self.p_seeds or 0) < LEVEL


def _stepped_down(p_values: Sequence[float], factors: Sequence[int]) -> list[float]:
    """The smallest is multiplied by the first factor, and so on. None ends up below a smaller one."""
    order = np.argsort(p_values, kind="stable")
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.asarray(p_values)[order] * factors[: len(order)])
    return corrected.clip(max=1).tolist()


def holm(p_values: Sequence[float]) -> list[float]:
    return _stepped_down(p_values, range(len(p_values), 0, -1))


def _corrected(gaps: Sequence[Gap], factors: Sequence[int]) -> list[Gap]:
    of_inputs = _stepped_down([gap.p_inputs for gap in gaps], factors)
    tested = [gap.p_seeds for gap in gaps if gap.p_seeds is not None]
    of_seeds = iter(_stepped_down(tested, factors))
    return [
        Gap(gap.value, p, None if gap.p_seeds is None else next(of_seeds))
        for gap, p in zip(gaps, of_inputs, strict=True)
    ]


def against_baselines(pairs: Sequence[tuple[Result, Result]]) -> list[Gap]:
    """Each method less its baseline, with Holm's correction."""
    return _corrected([Gap.between(*pair) for pair in pairs], range(len(pairs), 0, -1))


def against_the_best(ranked: Sequence[Result]) -> list[Gap]:
    """Each method after the first, less the first.

    The best was picked from the same data, so any pair could have been the one that is tested. Methods therefore drop
    out one by one, each under a correction for all pairs among those that are left.
    """
    gaps = [Gap.between(result, ranked[0]) for result in ranked[1:]]
    return _corrected(gaps, [comb(left, 2) for left in range(len(ranked), 1, -1)])
