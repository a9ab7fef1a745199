"""What `score`, `monitor` and `calibrate` read, and how they decode it."""

import codecs
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import torch

from misgiving.data import readers
from misgiving.data.account import left_out_lines
from misgiving.data.chunks import Chunk, evaluation_part
from misgiving.data.examples import LeftOut
from misgiving.data.labels import class_numbers, label_names, match_classes
from misgiving.data.names import as_text
from misgiving.data.settings import DataSettings
from misgiving.errors import ConfigError, DataError
from misgiving.inputs import InputKind
from misgiving.monitor import Assessment, Monitor, load
from misgiving.monitor.calibrating import Assessed
from misgiving.networks.own import import_network
from misgiving.serving.files import Columns, file_kind, identify
from misgiving.utils.allocator import keep_freed_memory
from misgiving.utils.console import progress, say
from misgiving.utils.threads import one_ahead


def _path_on(line: str) -> str:
    """Without the spaces and quotes that shells and spreadsheets put around it, unless a file has that very name."""
    name = line.strip()
    name = name[1:-1] if name[:1] in ("'", '"') and name[-1] == name[0] else name
    return line if name != line and os.path.lexists(line) else name


def _from_stdin(kind: InputKind) -> Iterator[Chunk]:
    if sys.stdin.isatty():
        say(f"Reading {'texts' if kind.lines_are_inputs else 'paths'} from stdin, one a line. End with Ctrl-D.")
    for number, line in enumerate(_lines(sys.stdin.buffer), start=1):
        if kind.lines_are_inputs:
            yield Chunk([str(number)], [as_text(os.fsdecode(line))])
        elif name := _path_on(os.fsdecode(line)):
            yield Chunk([as_text(name)], [Path(name)])


def _lines(stream: BinaryIO) -> Iterator[bytes]:
    for line in stream:
        yield from line.removeprefix(codecs.BOM_UTF8).splitlines()


def _from_path(path: Path, kind: InputKind, settings: DataSettings, one_of_several: bool) -> Iterator[Chunk]:
    parts = readers.read(path, type(kind), settings, "scoring")
    for line in left_out_lines([LeftOut(*entry) for entry in next(iter(parts.values())).left_out.items()]):
        say(f"{path}: {line}")

    def named(split: str, chunk: Chunk) -> Chunk:
        are_files = isinstance(chunk.inputs[0], Path)
        above = [as_text(str(path.parent if are_files and path.is_file() else path))] if one_of_several else []
        above += [split] if len(parts) > 1 and not are_files else []
        return replace(chunk, ids=[str(PurePosixPath(*above, name)) for name in chunk.ids]) if above else chunk

    return (named(split, chunk) for split, part in parts.items() for chunk in progress(part.chunks(), "Scoring"))


def _device(name: str) -> torch.device:
    try:
        return torch.empty(
            0, device=("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name
        ).device
    except (RuntimeError, AssertionError) as error:
        raise ConfigError(f"--device {name} is not available here: {str(error).splitlines()[0][:200]}") from error


def open_bundle(arguments: Namespace) -> tuple[Monitor, Any]:
    """The monitor, and the preprocessing of a user's own network."""
    keep_freed_memory()
    device = _device(getattr(arguments, "device", "cpu"))
    if not arguments.model:
        return load(arguments.bundle, device=device), None
    network, preprocessing = import_network(arguments.model)
    return load(arguments.bundle, (network.to(device), preprocessing), device), preprocessing


def is_live(inputs: list[str]) -> bool:
    return inputs in ([], ["-"])


@dataclass(frozen=True)
class FileScorer:
    """A bundle, and the kind of input that files are decoded to for it."""

    monitor: Monitor
    kind: InputKind
    settings: DataSettings
    in_time_order: bool

    @classmethod
    def of(cls, arguments: Namespace, in_time_order: bool) -> FileScorer:
        monitor, preprocessing = open_bundle(arguments)
        if monitor.kind is None:
            raise ConfigError("This bundle was fitted to embeddings, so it cannot read files. Use it from Python.")
        if (kind := file_kind(monitor, preprocessing)) is None:
            raise ConfigError(f"--model {arguments.model} must be a function that returns (network, preprocessing).")
        if arguments.channels is not None:
            kind = kind.with_channels([name.strip() for name in arguments.channels.split(",")])
        return cls(
            monitor, kind, DataSettings(text_column=arguments.column, file_column=arguments.column), in_time_order
        )

    def assess(self, inputs: list[str]) -> Iterator[tuple[Columns, Assessment]]:
        """Columns that identify the inputs, and their results. Missing paths are refused before the first."""
        if is_live(inputs):
            chunks = _from_stdin(self.kind)
        else:
            chunks = chain(*(_from_path(Path(name), self.kind, self.settings, len(inputs) > 1) for name in inputs))
        batches = ((chunk, decoded) for chunk in chunks for decoded in self.kind.decode(chunk, self.in_time_order))
        return (
            (
                identify(self.kind, chunk, decoded.rows, decoded.starts),
                self.monitor.assess(decoded.inputs).with_rejected(decoded.problems),
            )
            for chunk, decoded in (batches if is_live(inputs) else one_ahead(batches))
        )

    def assess_labelled(self, inputs: list[str]) -> Iterator[Assessed]:
        """From class folders, or any other layout that training reads."""
        if is_live(inputs):
            raise ConfigError(
                "--max-error and --coverage need labels, which stdin has none of. Name a folder or a table."
            )
        for path in map(Path, inputs):
            part = evaluation_part(readers.read(path, type(self.kind), self.settings, "shift"))
            for chunk in progress(part.chunks(), "Scoring"):
                if chunk.labels is None:
                    raise DataError(
                        f"{path} has no labels, which max_error and coverage need: {self.kind.labels_come_from}. "
                        "Without labels, give --flag-rate."
                    )
                names = match_classes(label_names(chunk.labels, part.names), self.monitor.classes, str(path))
                numbers = class_numbers(names, self.monitor.classes)
                for decoded in self.kind.decode(chunk):
                    result = self.monitor.assess(decoded.inputs).with_rejected(decoded.problems)
                    yield Assessed([chunk.ids[row] for row in decoded.rows], result, numbers[decoded.rows])
