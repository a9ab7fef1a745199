"""The monitor's answer to: how likely is this prediction to be wrong?"""

import numpy as np
from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.outputs import Outputs


class Risk(Detector):
    """sigmoid(offset − slope × log odds of the prediction), fitted to the errors on held-out data.

    A weak prior pulls towards the model's own 1 − p, which stands where there are no labels, and keeps the fit finite
    where there are no errors.
    """

    name = "risk"

    def __init__(self, slope: float = 1.0, offset: float = 0.0) -> None:
        self.slope, self.offset = slope, offset

    def _fit(self, reference: Reference) -> None:
        from scipy.optimize import minimize  # slow to import, and scoring does not need it

        if reference.val_labels is None:
            return
        odds, wrong = reference.val.log_odds.numpy(), (reference.val.prediction != reference.val_labels).numpy()

        def loss(parameters: np.ndarray) -> float:
            log_slope, offset = parameters
            z = offset - np.exp(log_slope) * odds
            return float(np.logaddexp(0, np.where(wrong, -z, z)).sum() + (log_slope**2 + offset**2) / 2)

        log_slope, offset = minimize(loss, np.zeros(2), bounds=[(-15, 5), (-10, 10)]).x
        self.slope, self.offset = float(np.exp(log_slope)), float(offset)

    def _score(self, outputs: Outputs) -> Tensor:
        return (self.offset - self.slope * outputs.log_odds).sigmoid()

    def state(self) -> dict[str, float]:
        return {"slope": self.slope, "offset": self.offset}

    @classmethod
    def restore(cls, facts: dict[str, float]) -> "Risk":
        detector = cls(**facts)
        detector.fitted = True
        return detector
