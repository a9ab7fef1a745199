"""Differences between two detectors on the same inputs, with 95% intervals."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from misgiving.metrics.ranking import Z95


class Difference(NamedTuple):
    value: float
    low: float
    high: float


def _placements(scores: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each positive, the share of negatives that it beats; and for each negative, of positives that beat it."""
    ranks = stats.rankdata(scores)
    beaten, beating = (ranks[rows] - stats.rankdata(scores[rows]) for rows in (positive, ~positive))
    return beaten / (~positive).sum(), 1 - beating / positive.sum()


def auroc_difference(first: np.ndarray, second: np.ndarray, positive: np.ndarray) -> Difference:
    """The first AUROC less the second, by DeLong's paired variance."""
    gaps = [one - other for one, other in zip(_placements(first, positive), _placements(second, positive), strict=True)]
    value = float(gaps[0].mean())
    if min(map(len, gaps)) < 2:
        return Difference(value, -1.0, 1.0)
    margin = Z95 * float(np.sqrt(sum(gap.var(ddof=1) / len(gap) for gap in gaps)))
    return Difference(value, value - margin, value + margin)


def mean_difference(gaps: np.ndarray) -> Difference:
    """Over splits or seeds, by Student's t."""
    value, margin = float(gaps.mean()), float(stats.t.isf(0.025, len(gaps) - 1) * stats.sem(gaps))
    return Difference(value, value - margin, value + margin)
