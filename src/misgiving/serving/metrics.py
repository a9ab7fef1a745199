"""The service's Prometheus metrics."""

from collections import deque

import numpy as np
import prometheus_client as prometheus

from misgiving.decisions.alarms import NAMES
from misgiving.decisions.assessment import CAUSES, VERDICTS, Assessment
from misgiving.monitor import Monitor

_RECENT = 1000


class Metrics:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor, self.registry, self._recent = (
            monitor,
            prometheus.CollectorRegistry(),
            deque[tuple[float, str]](maxlen=_RECENT),
        )
        own = {"namespace": "misgiving", "registry": self.registry}
        verdicts = prometheus.Counter("verdicts", "Inputs, by their verdict", ["verdict"], **own)  # type: ignore[arg-type]
        causes = prometheus.Counter("causes", "Inputs that were not accepted, by the cause", ["cause"], **own)  # type: ignore[arg-type]
        self._counters = {name: verdicts.labels(name) for name in VERDICTS} | {
            name: causes.labels(name) for name in CAUSES
        }
        self.refusals = prometheus.Counter("refusals", "Requests that were refused", ["status"], **own)  # type: ignore[arg-type]
        self.latency = prometheus.Histogram("request_seconds", "The time until a request is answered", **own)  # type: ignore[arg-type]
        self._alarms = prometheus.Gauge("alarm", "1 while a stream has this alarm", ["stream", "alarm"], **own)  # type: ignore[arg-type]
        self._accuracy = prometheus.Gauge("estimated_accuracy", f"Of the last {_RECENT} inputs", ["bound"], **own)  # type: ignore[arg-type]
        self._reliable = prometheus.Gauge("estimated_accuracy_reliable", "1 if that estimate can be relied on", **own)  # type: ignore[arg-type]

    def count(self, result: Assessment, stream: str | None) -> None:
        verdicts = result.verdict.tolist()
        for name in filter(None, verdicts + result.cause.tolist()):
            self._counters[name].inc()
        self._recent.extend(zip(result.risk.tolist(), verdicts, strict=True))
        if stream is not None and result.alarm is not None and len(result):
            for name in NAMES[1:]:
                self._alarms.labels(stream, name).set(result.alarm[-1] == name)

    def text(self) -> bytes:
        recent, estimator = self._recent.copy(), self.monitor.calibration.from_labels.accuracy
        errors = estimator.expected_errors(np.array([risk for risk, _ in recent])).sum()
        estimate = estimator.estimate(len(recent), errors, sum(verdict == "reject" for _, verdict in recent))
        for bound in ("value", "low", "high"):
            self._accuracy.labels(bound).set(getattr(estimate, bound))
        self._reliable.set(estimate.reliable)
        return prometheus.generate_latest(self.registry)
