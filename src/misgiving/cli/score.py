"""`misgiving score` and `misgiving monitor`."""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from misgiving.allocator import keep_freed_memory
from misgiving.cli.inputs import Decoder, from_path, from_stdin, own_model
from misgiving.cli.writers import Columns, check_target, writing
from misgiving.console import say
from misgiving.errors import DataError
from misgiving.monitor import Assessment, load


@dataclass
class _Tally:
    verdicts: Counter[str] = field(default_factory=Counter)
    unusable: int = 0
    first_problem: str = ""

    def add(self, columns: Columns) -> None:
        self.verdicts.update(columns["verdict"].tolist())
        rows = np.flatnonzero(np.isnan(columns["novelty"]))
        if len(rows) and not self.unusable:
            self.first_problem = f"{columns['id'][rows[0]]}: {columns['reason'][rows[0]]}"
        self.unusable += len(rows)

    def __str__(self) -> str:
        text = "{accept:,} accepted, {flag:,} flagged, {reject:,} rejected".format_map(self.verdicts)
        return text + (f". {self.unusable:,} could not be used, first {self.first_problem}" if self.unusable else "")


def run(arguments: Namespace) -> None:
    keep_freed_memory()
    live, state = arguments.input == "-", getattr(arguments, "state", None)
    resumed = state if state and state.exists() else None
    append = live and bool(resumed) and not arguments.overwrite
    check_target(arguments.output, live, arguments.overwrite or append)
    network, preprocessing = own_model(arguments.model) if arguments.model else (None, None)
    monitor = load(arguments.bundle, network)
    stream = monitor.stream(resumed) if arguments.command == "monitor" else None
    decoder, tally = Decoder.of(monitor, preprocessing, arguments.channels, stream is not None), _Tally()
    chunks = from_stdin() if live else from_path(Path(arguments.input), decoder.kind)
    batches = ((chunk, decoded) for chunk in chunks for decoded in decoder.decode(chunk))

    def columns(ids: Sequence[str], starts: np.ndarray, result: Assessment) -> Columns:
        times = {} if decoder.kind == "images" else {"start": starts.round(6)}
        return {"id": np.array(ids, object), **times, **(stream.follow(result) if stream else result).columns()}

    with writing(arguments.output, columns([], np.zeros(0), monitor.assess([])), live, append) as write:
        for chunk, decoded in batches:
            result = monitor.assess(decoded.inputs).with_rejected(decoded.problems)
            write(rows := columns([chunk.ids[row] for row in decoded.rows], decoded.starts, result))
            tally.add(rows)
            if stream and state and live:
                stream.save(state)
        if (
            decoder.kind != "images"
            and Path(arguments.input).is_file()
            and 0 < tally.unusable == tally.verdicts.total()
        ):
            raise DataError(tally.first_problem)  # a recording with no usable window has no result at all
    if stream and state:
        stream.save(state)
    say(str(tally))
