"""Which of several methods are the best, and which beat a baseline, by more than chance."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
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
    """One method's figure less another's. `p_seeds` is None unless they share at least two seeds.

    `holds_over_seeds` says whether that test was passed before any correction.
    """

    value: float
    p_inputs: float
    p_seeds: float | None
    holds_over_seeds: bool

    @classmethod
    def between(cls, first: Result, second: Result) -> Gap:
        """On the seeds that they share, if there are any."""
        overall, seeds = first.mean.value - second.mean.value, sorted(first.by_seed.keys() & second.by_seed.keys())
        if seeds and first.by_seed.keys() != second.by_seed.keys():
            first, second = (Result({seed: one.by_seed[seed] for seed in seeds}) for one in (first, second))
        found = over_inputs(first.mean, second.mean)
        p_inputs = found.p if found.value * overall > 0 else 1.0
        if len(seeds) < 2:
            return cls(found.value, p_inputs, None, True)
        p = over_seeds(*(np.array([one.by_seed[seed].value for seed in seeds]) for one in (first, second))).p
        return cls(found.value, p_inputs, p, p < LEVEL)

    @property
    def is_likely(self) -> bool:
        """A few seeds cannot pass a correction for many methods, however wide a gap is."""
        return self.p_inputs < LEVEL and self.holds_over_seeds

    @property
    def p(self) -> float:
        """A gap must hold for other test inputs, and for other seeds."""
        return max(self.p_inputs, self.p_seeds or 0)

    @property
    def is_real(self) -> bool:
        return self.p < LEVEL


def _stepped_down(p_values: Sequence[float], factors: Sequence[int]) -> list[float]:
    """The smallest is multiplied by the first factor, and so on. None ends up below a smaller one."""
    order = np.argsort(p_values, kind="stable")
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.asarray(p_values)[order] * factors[: len(order)])
    return corrected.clip(max=1).tolist()


def holm(p_values: Sequence[float]) -> list[float]:
    return _stepped_down(p_values, range(len(p_values), 0, -1))


def _corrected(gaps: Sequence[Gap], correct: Callable[[Sequence[float]], list[float]]) -> list[Gap]:
    of_inputs = correct([gap.p_inputs for gap in gaps])
    of_seeds = iter(correct([gap.p_seeds for gap in gaps if gap.p_seeds is not None]))
    return [
        gap._replace(p_inputs=p, p_seeds=None if gap.p_seeds is None else next(of_seeds))
        for gap, p in zip(gaps, of_inputs, strict=True)
    ]


def against_baselines(pairs: Sequence[tuple[Result, Result]]) -> list[Gap]:
    """Each method less its baseline."""
    return _corrected([Gap.between(*pair) for pair in pairs], holm)


def against_the_best(ranked: Sequence[Result]) -> list[Gap]:
    """Each method after the first, less the first.

    The best was picked from the same data, so any pair could have been the one that is tested. Methods therefore drop
    out one by one, each under a correction for all pairs among those that are left.
    """
    gaps = [Gap.between(result, ranked[0]) for result in ranked[1:]]
    return _corrected(gaps, partial(_stepped_down, factors=[comb(left, 2) for left in range(len(ranked), 1, -1)]))
