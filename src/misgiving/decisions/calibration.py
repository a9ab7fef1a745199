"""All that is set from the scores of clean data: the thresholds, and the reference of the drift test."""

from dataclasses import dataclass

import numpy as np

from misgiving.decisions.sequential import DriftTest
from misgiving.decisions.thresholds import CleanScores, Rates, Thresholds

_FEWEST_TO_JUDGE = 50
_TAIL_SHARE, _MOST_STRAYS = 0.2, 0.05
_GAP, _LEAST_RATIO = 4, 2


@dataclass(frozen=True, eq=False)
class Calibration:
    """It is replaced as a whole, so that no thread sees half of a new one."""

    rates: Rates
    thresholds: Thresholds
    drift_test: DriftTest

    @classmethod
    def of(cls, scores: CleanScores, rates: Rates) -> tuple["Calibration", np.ndarray]:
        """Also returns the rows that were left out as strays, one of which could set a small set's threshold alone."""
        rates.check_enough(len(novelty := scores.novelty))
        left_out = strays(novelty, rates.reject_rate)
        kept = np.delete(np.arange(len(novelty)), left_out)
        # If that leaves too few for the rates, the most novel of the rest stands in.
        kept = np.append(kept, np.full(max(0, rates.fewest_inputs - len(kept)), kept[novelty[kept].argmax()]))
        drift_test = DriftTest.calibrate(novelty[kept], rates.window, rates.drift_rate)
        return cls(
            rates, Thresholds.calibrate(CleanScores(*(values[kept] for values in scores)), rates), drift_test
        ), left_out


def strays(novelty: np.ndarray, reject_rate: float) -> np.ndarray:
    """The few inputs that lie beyond a wide gap above all others, if they are enough to move the threshold.

    Novelty is minus a log probability, so its tail is about exponential. There, the gap below the largest score
    exceeds 4 times the tail's scale in 2% of all samples, and any lower gap far more rarely. The ratio guards
    heavier tails.
    """
    order, count = np.argsort(novelty)[::-1], len(novelty)
    if count < _FEWEST_TO_JUDGE:
        return order[:0]
    scores, tail = novelty[order], int(_TAIL_SHARE * count)
    for above in range(int(_MOST_STRAYS * count), max(1, int(reject_rate * count / 2)) - 1, -1):
        scale = scores[above : above + tail].mean() - scores[above + tail]
        if scores[above - 1] > max(scores[above] + _GAP * scale, _LEAST_RATIO * scores[above]):
            return order[:above]
    return order[:0]
