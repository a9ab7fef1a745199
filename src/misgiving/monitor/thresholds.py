"""Conformal thresholds: a new clean input lies above one with at most the stated probability."""

import math
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from misgiving.errors import ConfigError, DataError


@dataclass(frozen=True)
class Rates:
    """The shares of clean inputs that may be flagged and rejected, and of clean steps in a drift alarm."""

    flag_rate: float = 0.05
    reject_rate: float = 0.01
    drift_rate: float = 0.001
    window: int = 10

    def __post_init__(self) -> None:
        for name in ("flag_rate", "reject_rate", "drift_rate"):
            if not (isinstance(getattr(self, name), float) and 0 < getattr(self, name) <= 0.5):
                raise ConfigError(f"{name} is a share above 0 and up to 0.5, not {getattr(self, name)!r}.")
        if not (isinstance(self.window, int) and 2 <= self.window <= 100_000):
            raise ConfigError(f"window must be a whole number from 2 to 100,000, not {self.window!r}.")

    def changed(self, **rates: Any) -> "Rates":
        if unknown := rates.keys() - asdict(self).keys():
            raise ConfigError(f"There is no option {unknown.pop()}. The rates are {', '.join(asdict(self))}.")
        return replace(self, **rates)

    def check_enough(self, held_out: int) -> None:
        name, rate = min(("flag_rate", self.flag_rate), ("reject_rate", self.reject_rate), key=lambda pair: pair[1])
        needed = math.ceil(1 / _exact(rate)) - 1
        if held_out < needed:
            raise DataError(
                f"{name}={rate:g} needs at least {needed} held-out inputs, but there are {held_out}. "
                "Give more, or allow a higher rate."
            )


def _exact(rate: float) -> Fraction:
    return Fraction(rate).limit_denominator(10**9)


def conformal_threshold(scores: np.ndarray, rate: float) -> float:
    """The ⌈(n + 1)(1 − rate)⌉-th smallest of n clean scores."""
    return float(np.sort(scores)[math.ceil((len(scores) + 1) * (1 - _exact(rate))) - 1])


@dataclass(frozen=True)
class Thresholds:
    risk: float
    novelty: float

    @classmethod
    def calibrate(cls, risk: np.ndarray, novelty: np.ndarray, rates: Rates) -> "Thresholds":
        rates.check_enough(len(risk))
        novelty_threshold = conformal_threshold(novelty, rates.reject_rate)
        # A rejected input is not flagged as well, so it does not count towards the flagged share.
        return cls(
            conformal_threshold(np.where(novelty > novelty_threshold, 0, risk), rates.flag_rate), novelty_threshold
        )

    def verdicts(self, risk: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        """An input without a score is rejected."""
        return np.where(novelty <= self.novelty, np.where(risk <= self.risk, "accept", "flag"), "reject")
