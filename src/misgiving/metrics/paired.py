"""Paired tests of two methods: over the test inputs that they share, and over the seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import stdtr, stdtrit

FEWEST_CASES = 10  # of either kind; with fewer, an estimated variance means little


class Estimate(NamedTuple):
    """A figure, and each input's share of its sampling error. The squares of the `shares` sum to its variance.

    That variance rests on `cases` inputs: for a ranking, those of the rarer kind.
    """

    value: float
    shares: np.ndarray
    cases: int

    @classmethod
    def mean_of(cls, estimates: Sequence["Estimate"]) -> "Estimate":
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


def _lower_than(scores: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each input, how many positives and how many negatives score lower. A tie counts half."""
    _, places = np.unique(scores, return_inverse=True)
    positives, negatives = np.bincount(places, positive), np.bincount(places, ~positive)
    return (positives.cumsum() - positives / 2)[places], (negatives.cumsum() - negatives / 2)[places]


def auroc(scores: np.ndarray, positive: np.ndarray) -> Estimate:
    """With DeLong's variance."""
    positives_below, negatives_below = _lower_than(scores, positive)
    beaten, beating = negatives_below[positive] / (~positive).sum(), 1 - positives_below[~positive] / positive.sum()
    shares = np.empty(len(scores))
    shares[positive], shares[~positive] = _shares(beaten), _shares(beating)
    return Estimate(float(beaten.mean()), shares, min(len(beaten), len(beating)))


def augrc(scores: np.ndarray, wrong: np.ndarray) -> Estimate:
    """It is a mean over pairs of inputs, so each input's share comes from both of its roles."""
    errors_below, others_below = _lower_than(scores, wrong)
    as_an_error = wrong * (1 - (errors_below + others_below) / len(scores))
    return Estimate(float(as_an_error.mean()), _shares(as_an_error + errors_below / len(scores)), len(scores))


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
