"""Assessments of inputs in time order."""

import json
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from misgiving.decisions.assessment import Assessment
from misgiving.decisions.sequential import DriftState, DriftTest
from misgiving.errors import BundleError
from misgiving.utils.files import atomic

FORMAT = 1


class Stream:
    """Made by `Monitor.stream()`. Any batching of the same inputs gives the same answers."""

    def __init__(self, assess: Callable[[Any, float | None], Assessment], test: Callable[[], DriftTest]) -> None:
        self._assess, self._test = assess, test
        self._followed, self._lock = DriftState(test()), threading.Lock()

    @property
    def _state(self) -> DriftState:
        """Ranks mean nothing under a new calibration, so the window then starts anew."""
        if (test := self._test()) is not self._followed.test:
            self._followed = DriftState(test)
        return self._followed

    def update(self, batch: Any, sample_rate: float | None = None) -> Assessment:
        return self.follow(self._assess(batch, sample_rate))

    def follow(self, result: Assessment) -> Assessment:
        """Add drift to an assessment of the next inputs. While the alarm is on, none of them is accepted."""
        with self._lock:
            mistrust, drift = self._state.update(result.novelty)
        reason, limits = result.reason.copy(), self._state.test.limits
        for row in drift.nonzero()[0]:
            cause = (
                f"drift: mistrust over the last {len(limits)} inputs is {mistrust[row]:.2f}, threshold {limits[-1]:.2f}"
            )
            reason[row] = f"{reason[row]}; {cause}" if reason[row] else cause
        stopped = drift & (result.verdict == "accept")
        verdict, causes = np.where(stopped, "flag", result.verdict), np.where(stopped, "drift", result.cause)
        return replace(result, verdict=verdict, cause=causes, reason=reason, drift=drift, mistrust=mistrust)

    def save(self, path: str | Path) -> None:
        """Write the state, for `Monitor.stream(resume=path)`."""
        state = {"format": FORMAT, "calibration": self._state.test.digest, "recent": self._state.recent.tolist()}
        with atomic(Path(path).expanduser()) as file:
            file.write_text(json.dumps(state))

    def restore(self, path: str | Path) -> None:
        try:
            state = json.loads(Path(path).expanduser().read_bytes())
            version, calibration, recent = (
                int(state["format"]),
                state["calibration"],
                np.array(state["recent"], np.int64),
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise BundleError(f"{path} is not a saved stream: {error}") from error
        if version > FORMAT:
            raise BundleError(f"{path} has format {version}, but this misgiving reads up to {FORMAT}. Upgrade it.")
        if calibration != self._state.test.digest:
            raise BundleError(f"{path} was saved by another monitor, or before this one was calibrated again.")
        self._state.recent = recent
