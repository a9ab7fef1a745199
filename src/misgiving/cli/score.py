"""`misgiving score` and `misgiving monitor`."""

from argparse import Namespace
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from misgiving.cli.inputs import FileScorer, is_live
from misgiving.cli.writers import check_target, writing
from misgiving.data.chunks import Chunk
from misgiving.errors import ConfigError, DataError
from misgiving.monitor import Assessment
from misgiving.serving.files import Columns, identify
from misgiving.utils.console import say


@dataclass
class _Tally:
    verdicts: Counter[str] = field(default_factory=Counter)
    unusable: int = 0
    drifting: int = 0
    first_problem: str = ""
    first_alarm: str = ""

    def add(self, columns: Columns) -> None:
        self.verdicts.update(columns["verdict"].tolist())
        unusable, alarms = np.flatnonzero(np.isnan(columns["novelty"])), np.flatnonzero(columns.get("drift", []))
        if len(unusable) and not self.unusable:
            self.first_problem = f"{columns['id'][unusable[0]]}: {columns['reason'][unusable[0]]}"
        if len(alarms) and not self.drifting:
            time = f" at {columns['start'][alarms[0]]:g} s" if "start" in columns else ""
            self.first_alarm = columns["id"][alarms[0]] + time
        self.unusable, self.drifting = self.unusable + len(unusable), self.drifting + len(alarms)

    def __str__(self) -> str:
        lines = ["{accept:,} accepted, {flag:,} flagged, {reject:,} rejected".format_map(self.verdicts)]
        if self.drifting:
            lines.append(f"The drift alarm was on for {self.drifting:,}, first for {self.first_alarm}")
        if self.unusable:
            lines.append(f"{self.unusable:,} could not be used, first {self.first_problem}")
        return "\n".join(lines)


def run(arguments: Namespace) -> None:
    if (state := getattr(arguments, "state", None)) is None:
        _score(arguments, None)
        return
    if arguments.output and state.resolve() == arguments.output.resolve():
        raise ConfigError(f"--state and -o are both {state}. The stream's state needs a file of its own.")
    target = state.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(target.with_name(f".{target.name}.lock")).acquire(blocking=False)
    except Timeout as error:
        raise ConfigError(f"Another process is following the stream in {state}. Give each its own --state.") from error
    with lock:
        _score(arguments, state)


def _score(arguments: Namespace, state: Path | None) -> None:
    live = is_live(arguments.inputs)
    resumed = state if state and state.exists() else None
    append = live and bool(resumed) and not arguments.overwrite
    check_target(arguments.output, live, arguments.overwrite or append)
    scorer, tally = FileScorer.of(arguments, in_time_order=arguments.command == "monitor"), _Tally()
    stream = scorer.monitor.stream(resumed) if arguments.command == "monitor" else None
    batches = scorer.assess(arguments.inputs)

    def columns(names: Columns, result: Assessment) -> Columns:
        return names | (stream.follow(result) if stream else result).columns()

    empty = columns(identify(scorer.kind, Chunk([], []), [], np.zeros(0)), scorer.monitor.assess([]))
    with writing(arguments.output, empty, live, append) as write:
        for batch in batches:
            write(rows := columns(*batch))
            tally.add(rows)
            if stream and state and live:
                stream.save(state)
        one_recording = scorer.kind.timed and len(arguments.inputs) == 1 and Path(arguments.inputs[0]).is_file()
        if one_recording and 0 < tally.unusable == tally.verdicts.total():
            raise DataError(tally.first_problem)
    if stream and state:
        stream.save(state)
    say(str(tally))
