"""Conformal thresholds: a new clean input lies above one with at most the stated probability."""

import math
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from typing import Any

import numpy as np

from misgiving.errors import ConfigError, DataError

SKETCH_VIEW = 48  # values; a model with convolutions has a second view, of its first layout
_UNUSUAL_TEXTURES, _UNUSUAL_MAGNITUDES = 0.02, 0.08  # shares of clean inputs; the second cue is the blunter one
_FEWEST_OF_A_RARE_CLASS = 5
_UNFAIR_RATIO, _FEWEST_STOPPED, _SIGNIFICANCE = 1.5, 3, 0.2


@dataclass(frozen=True)
class Rates:
    """The shares of clean inputs that may be flagged and rejected, and of clean steps in a drift alarm.

    A `max_error` among accepted inputs takes the place of `flag_rate`. `coverage` is that of the prediction sets.
    """

    flag_rate: float = 0.05
    reject_rate: float = 0.01
    drift_rate: float = 0.001
    window: int = 10
    max_error: float | None = None
    coverage: float = 0.95

    def __post_init__(self) -> None:
        for name in ("flag_rate", "reject_rate", "drift_rate", *["max_error"] * (self.max_error is not None)):
            if not (isinstance(getattr(self, name), float) and 0 < getattr(self, name) <= 0.5):
                raise ConfigError(f"{name} is a share above 0 and up to 0.5, not {getattr(self, name)!r}.")
        if not (isinstance(self.coverage, float) and 0.5 <= self.coverage < 1):
            raise ConfigError(f"coverage is a share from 0.5 to below 1, not {self.coverage!r}.")
        if not (isinstance(self.window, int) and 2 <= self.window <= 100_000):
            raise ConfigError(f"window must be a whole number from 2 to 100,000, not {self.window!r}.")

    def changed(self, **given: Any) -> Rates:
        """None leaves a value as it is. A new `flag_rate` ends a `max_error`."""
        stated = {name: value for name, value in given.items() if value is not None}
        if "flag_rate" in stated and "max_error" in stated:
            raise ConfigError("max_error takes the place of flag_rate: give only one of them.")
        if "flag_rate" in stated:
            stated["max_error"] = None
        return replace(self, **stated)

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


@dataclass(frozen=True, eq=False)
class CleanScores:
    """What a monitor made of clean inputs. `predicted` are class numbers.

    With labels come `wrong`, the probability of the `true_class`, and whether each label is `fresh`: it played no part
    in the order of risk.
    """

    risk: np.ndarray
    novelty: np.ndarray
    content: np.ndarray
    appearance: np.ndarray
    predicted: np.ndarray
    sketch: np.ndarray | None = None
    doubt: np.ndarray | None = None
    wrong: np.ndarray | None = None
    true_class: np.ndarray | None = None
    fresh: np.ndarray | None = None

    @property
    def has_convolutions(self) -> bool:
        return self.sketch is None or self.sketch.shape[1] > SKETCH_VIEW

    def _arrays(self) -> dict[str, np.ndarray]:
        return {entry.name: values for entry in fields(self) if (values := getattr(self, entry.name)) is not None}

    def __getitem__(self, rows: np.ndarray) -> CleanScores:
        return CleanScores(**{name: values[rows] for name, values in self._arrays().items()})

    @classmethod
    def join(cls, parts: list[CleanScores]) -> CleanScores:
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._arrays()})


def _exact(rate: float) -> Fraction:
    return Fraction(rate).limit_denominator(10**9)


def conformal_threshold(scores: np.ndarray, rate: float) -> float:
    """The ⌈(n + 1)(1 − rate)⌉-th smallest of n clean scores, or the largest if they are too few."""
    return float(np.sort(scores)[min(len(scores), math.ceil((len(scores) + 1) * (1 - _exact(rate)))) - 1])


def fair_thresholds(
    scores: np.ndarray, predicted: np.ndarray, right: np.ndarray, rate: float
) -> tuple[float, dict[int, float]]:
    """One threshold, and a higher one for each class whose `right` answers it would stop far more often than `rate`."""
    from scipy.stats import binom  # slow to import, and scoring does not need it

    common = conformal_threshold(scores, rate)
    sizes, stopped = (
        np.bincount(predicted[rows], minlength=predicted.max() + 1) for rows in (right, right & (scores > common))
    )
    unfair = (stopped >= _FEWEST_STOPPED) & (stopped > _UNFAIR_RATIO * rate * sizes)
    # Among many classes some look unfair by chance, and sparing those would raise the rate on new data.
    unfair &= binom.sf(stopped - 1, sizes, rate) < _SIGNIFICANCE / len(sizes)
    # A rare class has too few inputs to show that it is treated unfairly, so it gets the benefit of the doubt.
    rare = (sizes >= _FEWEST_OF_A_RARE_CLASS) & (sizes < sizes[sizes > 0].mean() / 2) if right.any() else sizes > 0
    rates = np.where(rare, rate / 2, rate)
    candidates = np.flatnonzero(unfair | (rare & (stopped > 0)))
    limits = {int(c): conformal_threshold(scores[right & (predicted == c)], rates[c]) for c in candidates}
    own = {number: limit for number, limit in limits.items() if limit > common}
    if not own or len(own) == len(np.unique(predicted)):
        return common, own
    # What those classes no longer use of the rate goes to the others, up to the rate itself.
    others = ~np.isin(predicted, list(own))
    spared = ~others & (scores <= _by_class(common, own, predicted))
    lowest = conformal_threshold(scores[others], rate)
    return min(common, max(lowest, conformal_threshold(np.where(spared, -np.inf, scores), rate))), own


def _by_class(common: float, own: dict[int, float], predicted: np.ndarray) -> np.ndarray:
    limits = np.full(len(predicted), common)
    for number, limit in own.items():
        limits[predicted == number] = limit
    return limits


@dataclass(frozen=True)
class Thresholds:
    """`appearance` decides no verdict, only the cause of a rejection. A few class numbers may have their own limits."""

    risk: float
    novelty: float
    appearance: float
    risk_by_class: dict[int, float] = field(default_factory=dict)
    novelty_by_class: dict[int, float] = field(default_factory=dict)

    @classmethod
    def calibrate(cls, clean: CleanScores, rates: Rates) -> Thresholds:
        rates.check_enough(len(clean.risk))
        # Labels that are to prove a bound must not choose which inputs it is about.
        right = clean.risk < 0.5 if clean.wrong is None or rates.max_error else ~clean.wrong
        novelty, novelty_by_class = fair_thresholds(clean.novelty, clean.predicted, right, rates.reject_rate)
        # A rejected input is not flagged as well, so it does not count towards the flagged share.
        rejected = clean.novelty > _by_class(novelty, novelty_by_class, clean.predicted)
        risk, risk_by_class = fair_thresholds(
            np.where(rejected, 0, clean.risk), clean.predicted, right, rates.flag_rate
        )
        appearance = float(
            np.quantile(clean.appearance, 1 - (_UNUSUAL_TEXTURES if clean.has_convolutions else _UNUSUAL_MAGNITUDES))
        )
        return cls(risk, novelty, appearance, risk_by_class, novelty_by_class)

    def limits(self, score: str, predicted: np.ndarray) -> np.ndarray:
        """Those on "risk" or "novelty", for inputs of these `predicted` class numbers."""
        return _by_class(getattr(self, score), getattr(self, f"{score}_by_class"), predicted)

    def verdicts(self, risk: np.ndarray, novelty: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """An input without a score is rejected."""
        accepted = np.where(risk <= self.limits("risk", predicted), "accept", "flag")
        return np.where(novelty <= self.limits("novelty", predicted), accepted, "reject")

    def causes(self, verdicts: np.ndarray, novelty: np.ndarray, appearance: np.ndarray) -> np.ndarray:
        """A changed appearance moves the content too, so it is named wherever it is unusual."""
        rejected = np.where(appearance > self.appearance, "changed_appearance", "new_content")
        usable = np.where(verdicts == "reject", rejected, np.where(verdicts == "flag", "likely_error", ""))
        return np.where(np.isnan(novelty), "unusable", usable)
