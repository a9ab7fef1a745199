"""TRUST-LAPSE's sequential score: a one-sided Mann-Whitney test of the latest scores against validation ones."""

import hashlib
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from misgiving.errors import ConfigError

_EXACT_UP_TO = 50  # above this, a sum of uniform ranks is as good as normal


def limits_of(references: int, window: int, rate: float) -> np.ndarray:
    """The mean rank that clean windows of 1 to `window` scores exceed with probability `rate`."""
    # A finite reference widens U's distribution by this factor.
    return 0.5 + _excess(window, rate) * np.sqrt(1 + np.arange(2, window + 2) / references)


@cache
def _excess(window: int, rate: float) -> np.ndarray:
    from scipy import stats  # slow to import, and scoring does not need it

    sizes = np.arange(1, window + 1)
    excess = stats.norm.isf(rate) / np.sqrt(12 * sizes)
    excess[:_EXACT_UP_TO] = stats.irwinhall.isf(rate, sizes[:_EXACT_UP_TO]) / sizes[:_EXACT_UP_TO] - 0.5
    return excess


def window_sums(values: np.ndarray, window: int) -> np.ndarray:
    """Of the last `window` values at each step along the last axis."""
    sums = values.cumsum(-1)
    sums[..., window:] -= sums[..., :-window].copy()
    return sums


@dataclass(frozen=True, eq=False)
class DriftTest:
    """`reference` is sorted. `limits[k − 1]` is the mistrust above which a window of k scores raises the alarm."""

    reference: np.ndarray
    limits: np.ndarray

    @classmethod
    def calibrate(cls, clean_scores: np.ndarray, window: int, rate: float) -> DriftTest:
        """Each clean step is in alarm with probability `rate`. Overlap makes alarms come in runs, but no commoner."""
        limits = limits_of(len(clean_scores), window, rate)
        if limits[-1] >= 1:
            raise ConfigError(
                f"A window of {window} and {len(clean_scores)} validation inputs can never raise an alarm at "
                f"drift_rate={rate:g}. Lengthen the window, give more validation data or allow a higher rate."
            )
        return cls(np.sort(clean_scores), limits)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.reference.tobytes() + self.limits.tobytes()).hexdigest()

    @cached_property
    def _steps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values, counts = np.unique(self.reference, return_counts=True)
        return np.append(values, np.inf), np.append(0, counts.cumsum()), np.append(counts, 0)

    def ranks(self, scores: np.ndarray) -> np.ndarray:
        """Twice the number of reference scores below each score, ties counting half. Integers sum without error."""
        values, below, ties = self._steps
        places = values.searchsorted(scores)
        return 2 * below[places] + (values[places] == scores) * ties[places]

    def judge(self, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mistrust and alarm at each step of streams that run along the last axis.

        Mistrust is U / (window × references): about 0.5 on clean data, and 1 when every score in the window is
        above the whole reference.
        """
        sums = window_sums(ranks, window := len(self.limits))
        sizes = np.minimum(np.arange(1, ranks.shape[-1] + 1), window)
        mistrust = sums / (2.0 * len(self.reference) * sizes)
        return mistrust, mistrust > self.limits[sizes - 1]


@dataclass(eq=False)
class DriftState:
    """All that a stream remembers: the ranks of its last window."""

    test: DriftTest
    recent: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    def update(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mistrust and alarm after each score. A NaN leaves both as they were."""
        known = ~np.isnan(scores)
        ranks = np.concatenate([self.recent, self.test.ranks(scores[known])])
        mistrust, alarm = self.test.judge(ranks)
        steps = len(self.recent) + known.cumsum()
        self.recent = ranks[-len(self.test.limits) :].copy()
        return np.append(0.5, mistrust)[steps], np.append(False, alarm)[steps]
