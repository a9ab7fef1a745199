"""Metrics of a ranking. The anomaly (a novel input or an error) is positive, and should score higher.

One sort serves all of them and DeLong's interval. scikit-learn sorts for each: see benchmarks/libraries.py.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import stats

Z95 = 1.959963984540054


@dataclass(frozen=True, eq=False)
class Ranking:
    """Positives and negatives at each distinct score, highest first. Only order counts, so scale cannot matter."""

    positives: np.ndarray
    negatives: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, positive: np.ndarray) -> Ranking:
        order = np.argsort(scores)[::-1]
        ordered = scores[order]
        starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
        positives = np.add.reduceat(positive[order].astype(np.int64), starts)
        return cls(positives, np.diff(starts, append=len(scores)) - positives)

    @cached_property
    def caught(self) -> np.ndarray:
        return self.positives.cumsum()

    @cached_property
    def false_alarms(self) -> np.ndarray:
        return self.negatives.cumsum()

    @property
    def has_both(self) -> bool:
        return bool(self.caught[-1] and self.false_alarms[-1])

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """False and true positive rates, from (0, 0)."""
        return np.append(0, self.false_alarms / self.false_alarms[-1]), np.append(0, self.caught / self.caught[-1])

    def placements(self) -> tuple[np.ndarray, np.ndarray]:
        """At each score: the share of the negatives that lie lower, and of the positives that lie higher."""
        beaten = 1 - (self.false_alarms - self.negatives / 2) / max(1, self.false_alarms[-1])
        return beaten, (self.caught - self.positives / 2) / max(1, self.caught[-1])

    def auroc(self) -> tuple[float, float, float]:
        """The area, and its 95% interval by DeLong's variance."""
        m, n = self.caught[-1], self.false_alarms[-1]
        beaten, beating = self.placements()
        area = float((self.positives * beaten).sum() / m)
        if min(m, n) < 2:
            return area, 0.0, 1.0
        variance = (self.positives * (beaten - area) ** 2).sum() / (m * (m - 1))
        variance += (self.negatives * (beating - area) ** 2).sum() / (n * (n - 1))
        margin = Z95 * float(np.sqrt(variance))
        return area, max(0.0, area - margin), min(1.0, area + margin)

    def average_precision(self) -> float:
        return float((self.positives * self.caught / (self.caught + self.false_alarms)).sum() / self.caught[-1])

    def mirrored(self) -> Ranking:
        """The same ranking with the normal inputs as positives."""
        return Ranking(self.negatives[::-1], self.positives[::-1])

    def false_positive_rate(self, percent_caught: int) -> float:
        """At the first threshold that catches at least this share of the positives."""
        first = np.searchsorted(100 * self.caught, percent_caught * self.caught[-1])
        return float(self.false_alarms[first] / self.false_alarms[-1])

    def true_positive_rate(self, false_positive_rate: float) -> float:
        """At the last threshold that flags at most this share of the negatives."""
        flagged, caught = self.roc()
        return float(caught[np.searchsorted(flagged, false_positive_rate, "right") - 1])

    def augrc(self) -> float:
        """The share of all inputs that are kept and wrong, averaged over all coverages (Traub et al., 2024)."""
        coverage, risk = self.risk_coverage()
        return float(np.trapezoid(np.append(0, coverage * risk), dx=1 / len(coverage)))

    def risk_coverage(self) -> tuple[np.ndarray, np.ndarray]:
        """The share kept and the error rate among them, keeping the most trusted first. Ties share their errors."""
        sizes = (self.positives + self.negatives)[::-1]
        errors = np.repeat(self.positives[::-1] / sizes, sizes).cumsum()
        kept = np.arange(1, len(errors) + 1)
        return kept / len(errors), errors / kept


@cache
def wilson_interval(count: int, total: int) -> tuple[float, float]:
    """The 95% interval of a share."""
    low, high = stats.binomtest(count, total).proportion_ci(method="wilson")
    return float(low), float(high)
