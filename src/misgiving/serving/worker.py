"""One thread that joins waiting requests into batches, and gives each its own rows."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np
import torch
from torch import Tensor

from misgiving.decisions.assessment import Assessment
from misgiving.inputs import Text
from misgiving.inputs.text import stacked
from misgiving.monitor import Monitor
from misgiving.serving.files import Columns
from misgiving.serving.metrics import Metrics
from misgiving.serving.records import Log, Streams, constant
from misgiving.serving.requests import Piece

_REQUESTS_IN_A_BATCH = 64

Row = dict[str, Any]


def _as_kept(name: str, kept: dict[str, str]) -> str:
    """A page of a file keeps its number."""
    file, _, page = name.rpartition("#")
    return kept.get(name, f"{kept[file]}#{page}" if file in kept else name)


@dataclass(eq=False)
class Job:
    """`read` decodes a request. `logged_ids` replace its ids in the log, where its inputs were kept."""

    read: Callable[[], list[Piece]]
    stream: str | None
    logged_ids: Callable[[list[str]], dict[str, str]]
    pieces: list[Piece] = field(default_factory=list)
    answer: Future[list[Row]] = field(default_factory=Future)


def _rows(columns: Columns) -> list[Row]:
    """JSON has no NaN, and an input that could not be used has no class."""
    rows = [
        dict(zip(columns, values, strict=True)) for values in zip(*(x.tolist() for x in columns.values()), strict=True)
    ]
    for row in (row for row in rows if row["cause"] == "unusable"):
        row |= {name: None for name, value in row.items() if value != value or name.endswith(("prediction", "_class"))}
    return rows


class Worker:
    """A request that finds the thread idle runs at once: a batch is only ever what has gathered meanwhile."""

    def __init__(self, monitor: Monitor, streams: Streams, log: Log | None, metrics: Metrics) -> None:
        self.monitor, self.streams, self.log, self.metrics = monitor, streams, log, metrics
        self._waiting, self._thread = deque[Job](), ThreadPoolExecutor(1, "misgiving")
        self._lock, self._running = threading.Lock(), False

    def submit(self, job: Job) -> Future[list[Row]]:
        with self._lock:
            self._waiting.append(job)
            if not self._running:
                self._running = True
                self._thread.submit(self._drain)
        return job.answer

    def _drain(self) -> None:
        while True:
            with self._lock:
                jobs = [self._waiting.popleft() for _ in range(min(_REQUESTS_IN_A_BATCH, len(self._waiting)))]
                if not jobs:
                    self._running = False
                    return
            self._run([job for job in jobs if job.answer.set_running_or_notify_cancel() and self._read(job)])

    def _read(self, job: Job) -> bool:
        try:
            job.pieces = job.read()
        except Exception as error:
            job.answer.set_exception(error)
        return not job.answer.done()

    def _run(self, jobs: list[Job]) -> None:
        try:
            results = self._assessed([piece for job in jobs for piece in job.pieces])
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].answer.set_exception(error)
            for job in jobs if len(jobs) > 1 else []:  # one request must not fail the others
                self._run([job])
            return
        for job in jobs:
            try:
                job.answer.set_result(self._recorded(job, results))
            except Exception as error:
                job.answer.set_exception(error)

    def _assessed(self, pieces: list[Piece]) -> dict[int, Assessment]:
        """By the identity of each piece."""
        groups, results = defaultdict[object, list[Piece]](list), dict[int, Assessment]()
        are_texts = isinstance(self.monitor.kind, Text)
        for piece in pieces:
            x = piece.inputs
            can_join = isinstance(x, Tensor) and len(x)
            groups[(x.dtype, are_texts or x.shape[1:], piece.sample_rate) if can_join else id(piece)].append(piece)
        for group in groups.values():
            inputs = [piece.inputs for piece in group]
            joined = (
                inputs[0]
                if len(group) == 1
                else stacked([*(row for x in inputs for row in x)])
                if are_texts
                else torch.cat(inputs)
            )
            result, start = self.monitor.assess(joined, group[0].sample_rate), 0
            for piece in group:
                end = start + len(piece) - len(piece.problems)
                results[id(piece)], start = result[start:end].with_rejected(piece.problems), end
        return results

    def _recorded(self, job: Job, results: dict[int, Assessment]) -> list[Row]:
        """A request is answered only when its rows are in the log, and its stream is saved."""
        stream, rows = None if job.stream is None else self.streams[job.stream], list[Row]()
        kept = job.logged_ids([name for piece in job.pieces for name in piece.names["id"]])
        for piece in job.pieces:
            result = results[id(piece)] if stream is None else stream.follow(results[id(piece)])
            columns = piece.names | result.columns()
            self.metrics.count(result, job.stream)
            if self.log is not None:
                time = constant(datetime.now(UTC).isoformat(timespec="milliseconds"), len(piece))
                stored = np.array([_as_kept(name, kept) for name in columns["id"]], object)
                self.log.add(columns | {"time": time, "stream": constant(job.stream or "", len(piece)), "id": stored})
            rows += _rows(columns)
        if job.stream is not None:
            self.streams.save(job.stream)
        return rows
