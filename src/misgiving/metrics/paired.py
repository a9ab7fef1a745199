"""Paired tests of two methods: over the test inputs that they share, and over the seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import stdtr, stdtrit

from misgiving.metrics.ranking import Ranking

FEWEST_CASES = 10  # of either kind; with fewer, an estimated variance means little


class Estimate(NamedTuple):
    """A figure, and each input's share of its sampling error. The squares of the `shares` sum to its variance.

    That variance rests on `cases` inputs: for a ranking, those of the rarer kind.
    """

    value: float
    shares: np.ndarray
    cases: int

    @classmethod
    def mean_of(cls, estimates: Sequence[Estimate]) -> Estimate:
        values, shares, cases = zip(*estimates, strict=True)
        return cls(float(np.mean(values)), np.mean(shares, axis=0), min(cases))


class Difference(NamedTuple):
    """With its 95% interval, and the two-sided p-value for no difference."""

    value: float
    low: float
    high: float
    p: float


def _shares(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / np.sqrt(max(1, len(values) * (len(values) - 1)))


def _placements(scores: np.ndarray, positive: np.ndarray) -> tuple[Ranking, np.ndarray, np.ndarray]:
    """With its `placements` for each input."""
    _, places = np.unique(-scores, return_inverse=True)
    ranking = Ranking(*(np.bincount(places, kind).astype(np.int64) for kind in (positive, ~positive)))
    beaten, beating = ranking.placements()
    return ranking, beaten[places], beating[places]


def auroc(scores: np.ndarray, positive: np.ndarray) -> Estimate:
    """With DeLong's variance."""
    (ranking, beaten, beating), shares = _placements(scores, positive), np.empty(len(scores))
    shares[positive], shares[~positive] = _shares(beaten[positive]), _shares(beating[~positive])
    return Estimate(ranking.auroc()[0], shares, int(min(positive.sum(), (~positive).sum())))


def augrc(scores: np.ndarray, wrong: np.ndarray) -> Estimate:
    """It is the share of pairs in which the first is an error and scores lower, so each input has two roles."""
    (ranking, beaten, beating), errors = _placements(scores, wrong), wrong.mean()
    higher, errors_lower = errors * beating + (1 - errors) * (1 - beaten), errors * (1 - beating)
    return Estimate(ranking.augrc(), _shares(wrong * higher + errors_lower), len(scores))


def share(hits: np.ndarray) -> Estimate:
    return Estimate(float(hits.mean()), _shares(hits.astype(float)), len(hits))


def over_inputs(first: Estimate, second: Estimate) -> Difference:
    """The first less the second. For two AUROCs it is DeLong's paired test, read from Student's distribution."""
    value, deviation = first.value - second.value, float(np.linalg.norm(first.shares - second.shares))
    if (cases := min(first.cases, second.cases)) < FEWEST_CASES:
        return Difference(value, -1.0, 1.0, 1.0)
    margin = float(stdtrit(cases - 1, 0.975)) * deviation
    p = 2 * float(stdtr(cases - 1, -abs(value) / deviation)) if deviation else float(value == 0)
    return Difference(value, value - margin, value + margin, p)


def over_seeds(first: np.ndarray, second: np.ndarray) -> Difference:
    """The first less the second, by the paired t-test. It serves for splits of the data too."""
    gaps = first - second
    if np.ptp(gaps) < 1e-12:  # the seed plays no part
        gap = float(gaps[0])
        return Difference(gap, gap, gap, float(abs(gap) < 1e-12))
    test = stats.ttest_rel(first, second)
    low, high = test.confidence_interval()
    return Difference(float(gaps.mean()), float(low), float(high), float(test.pvalue))
