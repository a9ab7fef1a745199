"""Conformal thresholds: a new clean input lies above one with at most the stated probability."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from misgiving.errors import ConfigError, DataError

_UNUSUAL_SHARE = 0.05


class CleanScores(NamedTuple):
    risk: np.ndarray
    novelty: np.ndarray
    appearance: np.ndarray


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

    def changed(
        self,
        flag_rate: float | None = None,
        reject_rate: float | None = None,
        drift_rate: float | None = None,
        window: int | None = None,
    ) -> "Rates":
        """None leaves a value as it is."""
        given: dict[str, Any] = {
            "flag_rate": flag_rate,
            "reject_rate": reject_rate,
            "drift_rate": drift_rate,
            "window": window,
        }
        return replace(self, **{name: value for name, value in given.items() if value is not None})

    @property
    def fewest_inputs(self) -> int:
        return math.ceil(1 / _exact(min(self.flag_rate, self.reject_rate))) - 1

    def check_enough(self, count: int) -> None:
        name, rate = min(("flag_rate", self.flag_rate), ("reject_rate", self.reject_rate), key=lambda pair: pair[1])
        if count < (needed := self.fewest_inputs):
            raise DataError(
                f"{name}={rate:g} needs at least {needed} validation inputs, but there are {count}. "
                "Give more, or allow a higher rate."
            )


def _exact(rate: float) -> Fraction:
    return Fraction(rate).limit_denominator(10**9)


def conformal_threshold(scores: np.ndarray, rate: float) -> float:
    """The ⌈(n + 1)(1 − rate)⌉-th smallest of n clean scores."""
    return float(np.sort(scores)[math.ceil((len(scores) + 1) * (1 - _exact(rate))) - 1])


@dataclass(frozen=True)
class Thresholds:
    """`appearance` decides no verdict, only the cause of a rejection."""

    risk: float
    novelty: float
    appearance: float

    @classmethod
    def calibrate(cls, scores: CleanScores, rates: Rates) -> "Thresholds":
        rates.check_enough(len(scores.risk))
        novelty = conformal_threshold(scores.novelty, rates.reject_rate)
        # A rejected input is not flagged as well, so it does not count towards the flagged share.
        risk = conformal_threshold(np.where(scores.novelty > novelty, 0, scores.risk), rates.flag_rate)
        return cls(risk, novelty, float(np.quantile(scores.appearance, 1 - _UNUSUAL_SHARE)))

    def causes(self, verdicts: np.ndarray, novelty: np.ndarray, appearance: np.ndarray) -> np.ndarray:
        """A changed appearance moves the content too, so it is named wherever it is unusual."""
        rejected = verdicts == "reject"
        cases = [np.isnan(novelty), rejected & (appearance > self.appearance), rejected, verdicts == "flag"]
        return np.select(cases, ["unusable", "changed_appearance", "new_content", "likely_error"], "")

    def verdicts(self, risk: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        """An input without a score is rejected."""
        return np.where(novelty <= self.novelty, np.where(risk <= self.risk, "accept", "flag"), "reject")
