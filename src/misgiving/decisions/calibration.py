"""All that is set from the scores of clean data: thresholds, alarms and, with labels, what is promised."""

from dataclasses import dataclass, replace

import numpy as np

from misgiving.decisions.accuracy import AccuracyEstimator
from misgiving.decisions.alarms import Alarms
from misgiving.decisions.error_bound import Promise, bound_error
from misgiving.decisions.sequential import DriftTest
from misgiving.decisions.thresholds import CleanScores, Rates, Thresholds, conformal_threshold
from misgiving.errors import ConfigError, DataError

_FEWEST_TO_JUDGE = 50
_TAIL_SHARE, _MOST_STRAYS = 0.2, 0.05
_GAP, _LEAST_RATIO = 4, 2


@dataclass(frozen=True)
class FromLabels:
    """A prediction set holds the classes with at least `least_probability`."""

    least_probability: float | None = None
    accuracy: AccuracyEstimator = AccuracyEstimator()  # noqa: RUF009
    promise: Promise | None = None


@dataclass(frozen=True, eq=False)
class Calibration:
    """It is replaced as a whole, so that no thread sees half of a new one.

    Without `alarms`, as in a bundle of release 0.1, the paper's `drift_test` raises the alarm.
    """

    rates: Rates
    thresholds: Thresholds
    drift_test: DriftTest
    alarms: Alarms | None
    from_labels: FromLabels

    @classmethod
    def of(cls, clean: CleanScores, classes: int, rates: Rates, earlier: FromLabels) -> tuple[Calibration, np.ndarray]:
        """Also returns the rows that were left out as strays, one of which could set a small set's threshold alone.

        Without labels, the prediction sets and the estimate of accuracy stay as they were `earlier`.
        """
        rates.check_enough(len(novelty := clean.novelty))
        left_out = strays(novelty, rates.reject_rate)
        rows = np.delete(np.arange(len(novelty)), left_out)
        # If that leaves too few for the rates, the most novel of the rest stands in.
        kept = clean[np.append(rows, np.full(max(0, rates.fewest_inputs - len(rows)), rows[novelty[rows].argmax()]))]
        drift_test = DriftTest.calibrate(kept.novelty, rates.window, rates.drift_rate)
        alarms = None if clean.sketch is None else Alarms.calibrate(kept, classes, rates)
        thresholds, from_labels = Thresholds.calibrate(kept, rates), replace(earlier, promise=None)
        if clean.wrong is not None and clean.true_class is not None:
            least = _least_probability(clean.true_class, rates.coverage)
            from_labels = FromLabels(least, AccuracyEstimator.of(clean.risk, clean.wrong))
        if rates.max_error is not None:
            risk, promise = _bounded(clean, thresholds, rates.max_error)
            thresholds, from_labels = (
                replace(thresholds, risk=risk, risk_by_class={}),
                replace(from_labels, promise=promise),
            )
        return cls(rates, thresholds, drift_test, alarms, from_labels), left_out


def _least_probability(true_class: np.ndarray, coverage: float) -> float:
    """With too few labels for the coverage, a set holds every class."""
    if (len(true_class) + 1) * (1 - coverage) < 1 - 1e-9:
        return 0.0
    return -conformal_threshold(-true_class, 1 - coverage)


def _bounded(clean: CleanScores, thresholds: Thresholds, max_error: float) -> tuple[float, Promise]:
    if clean.wrong is None or clean.fresh is None:
        raise ConfigError("max_error needs labelled data. To set thresholds without labels, give a flag_rate.")
    if not clean.fresh.any():
        raise DataError(
            "These labels have fitted risk, so they cannot also prove max_error. Give other labelled inputs, or state "
            "max_error when you fit the monitor."
        )
    wrong, fresh = clean.wrong[clean.fresh], clean[clean.fresh]
    return bound_error(fresh.risk, wrong, fresh.novelty <= thresholds.limits("novelty", fresh.predicted), max_error)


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
