"""The accuracy on new inputs, estimated without their labels."""

from dataclasses import dataclass

import numpy as np

_Z95 = 1.96
_DOUBT_PER_LOST_POINT, _DOUBT_PER_REJECTED = 0.25, 0.1
_MOST_REJECTED = 0.25
_UNFAMILIAR = "Too many of these inputs are unlike the training data, so do not rely on this figure."
_UNLABELLED = (
    "This is only the mean of risk, since the monitor has seen no labels. For an estimate to rely on, fit it with "
    "labelled validation data, or call calibrate(labelled, coverage=0.95)."
)


@dataclass(frozen=True)
class AccuracyEstimate:
    """`low` and `high` bound about 95% of true accuracies. `note` says why an estimate is not `reliable`."""

    value: float
    low: float
    high: float
    reliable: bool
    note: str = ""

    def __str__(self) -> str:
        return f"{self.value:.1%} [{self.low:.1%}, {self.high:.1%}]. {self.note}".rstrip(". ")


@dataclass(frozen=True)
class AccuracyEstimator:
    """As many of the `labelled` inputs lay above `threshold` as were wrong, so that share estimates the errors.

    This is the thresholded confidence of Garg et al. (2022), on risk. Without labels, risk is taken at its word.
    """

    threshold: float = 1.0
    error: float = 0.0
    labelled: int = 0

    @classmethod
    def of(cls, risk: np.ndarray, wrong: np.ndarray) -> AccuracyEstimator:
        # Half an error more, since a sample without any does not show that there are none.
        error = (wrong.sum() + 0.5) / (len(wrong) + 1)
        return cls(float(np.quantile(risk, 1 - error)), float(error), len(wrong))

    def expected_errors(self, risk: np.ndarray) -> np.ndarray:
        """What each input adds to the count of errors. One that could not be used is an error."""
        expected = (risk > self.threshold).astype(float) if self.labelled else risk
        return np.where(np.isnan(risk), 1.0, expected)

    def estimate(self, count: int, errors: float, rejected: int) -> AccuracyEstimate:
        """From sums over the inputs, so that any number of them can be read in pieces."""
        if not count:
            return AccuracyEstimate(float("nan"), 0.0, 1.0, False, "There are no inputs.")
        error = errors / count
        smoothed = (errors + 1) / (count + 2)
        sampling = smoothed * (1 - smoothed) * (1 / count + 1 / (self.labelled or count))
        shift = _DOUBT_PER_LOST_POINT * max(0.0, error - self.error) + _DOUBT_PER_REJECTED * rejected / count
        margin = float(_Z95 * np.sqrt(sampling) + shift)
        note = _UNFAMILIAR if rejected > _MOST_REJECTED * count else "" if self.labelled else _UNLABELLED
        return AccuracyEstimate(1 - error, max(0.0, 1 - error - margin), min(1.0, 1 - error + margin), not note, note)
