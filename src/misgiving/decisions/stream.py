"""Assessments of inputs in time order."""

import json
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from misgiving.decisions.alarms import AlarmState
from misgiving.decisions.assessment import Assessment
from misgiving.decisions.calibration import Calibration
from misgiving.decisions.sequential import DriftState
from misgiving.errors import BundleError
from misgiving.utils.files import atomic

FORMAT = 2
_REASONS = {
    "novelty": "The stream has drifted: more of the latest inputs are unfamiliar than usual.",
    "errors": "The stream has drifted: more of the latest answers are doubtful than usual.",
}


class Stream:
    """Made by `Monitor.stream()`. Any batching of the same inputs gives the same answers."""

    def __init__(
        self, assess: Callable[[Any, float | None], Assessment], calibration: Callable[[], Calibration]
    ) -> None:
        self._assess, self._calibration, self._lock = assess, calibration, threading.Lock()
        self._start(calibration())

    def _start(self, calibration: Calibration) -> None:
        self._followed, self._sequential = calibration, DriftState(calibration.drift_test)
        self._alarms = None if calibration.alarms is None else AlarmState(calibration.alarms)

    def _catch_up(self) -> None:
        """Ranks mean nothing under a new calibration, so the stream then starts anew."""
        if (calibration := self._calibration()) is not self._followed:
            self._start(calibration)

    def update(self, batch: Any, sample_rate: float | None = None) -> Assessment:
        """Judge the next inputs. The result is that of `assess`, with `alarm`, `drift` and `mistrust`.

        Args:
            batch: As for `Monitor.assess`, in the order of time.
            sample_rate: As for `Monitor.assess`.

        Example:
            >>> stream.update(frames).alarm
        """
        return self.follow(self._assess(batch, sample_rate))

    def follow(self, result: Assessment) -> Assessment:
        """Add alarms to an assessment of the next inputs. During drift, none of them is accepted."""
        with self._lock:
            self._catch_up()
            mistrust, by_the_paper = self._sequential.update(result.novelty)
            if self._alarms is None or result.sketch is None:
                alarm = np.where(by_the_paper, "novelty", "")
            else:
                alarm = self._alarms.update(result, result.sketch)
        drift = (alarm == "novelty") | (alarm == "errors")
        stopped, reason = drift & (result.verdict == "accept"), result.reason.copy()
        reason[stopped] = [_REASONS[name] for name in alarm[stopped].tolist()]
        verdict, cause = np.where(stopped, "flag", result.verdict), np.where(stopped, "drift", result.cause)
        return replace(result, verdict=verdict, cause=cause, reason=reason, drift=drift, alarm=alarm, mistrust=mistrust)

    def save(self, path: str | Path) -> None:
        """Write the state, for `Monitor.stream(resume=path)`.

        Args:
            path: The JSON file to write.

        Example:
            >>> stream.save("stream.json")
        """
        with self._lock:
            self._catch_up()
            state = {"format": FORMAT, "calibration": self._digest, "recent": self._sequential.recent.tolist()}
            if self._alarms is not None and self._alarms.sketches is not None:
                state |= {"steps": self._alarms.steps.tolist(), "sketches": self._alarms.sketches.tolist()}
        with atomic(Path(path).expanduser()) as file:
            file.write_text(json.dumps(state))

    @property
    def _digest(self) -> str:
        return self._followed.drift_test.digest + (self._followed.alarms.digest if self._followed.alarms else "")

    def restore(self, path: str | Path) -> None:
        try:
            state = json.loads(Path(path).expanduser().read_bytes())
            if (version := int(state["format"])) > FORMAT:
                raise BundleError(f"{path} has format {version}, but this misgiving reads up to {FORMAT}. Upgrade it.")
            if state["calibration"] != self._digest:
                raise BundleError(f"{path} was saved by another monitor, or before this one was calibrated again.")
            self._sequential.recent = np.array(state["recent"], np.int64)
            if self._alarms is not None and "steps" in state:
                self._alarms.steps = np.array(state["steps"], np.int64)
                self._alarms.sketches = np.array(state["sketches"], np.float32)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise BundleError(f"{path} is not a saved stream: {error}") from error
