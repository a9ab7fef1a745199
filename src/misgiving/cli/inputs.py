"""What `score`, `monitor` and `calibrate` read, and how they decode it."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path, PurePosixPath
from pkgutil import resolve_name
from typing import Any

import numpy as np
from torch import nn

from misgiving.data import readers
from misgiving.data.chunks import Chunk
from misgiving.data.decoding import Decoded
from misgiving.data.names import as_text
from misgiving.errors import ConfigError
from misgiving.inputs import InputKind
from misgiving.inputs.images import TransformedImages
from misgiving.monitor import Assessment, Monitor, load
from misgiving.utils.allocator import keep_freed_memory
from misgiving.utils.console import progress, say


def _own_model(name: str) -> tuple[nn.Module, Any]:
    sys.path.insert(0, str(Path.cwd()))
    try:
        function = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f"--model {name} cannot be imported as package.module:function: {error}") from error
    match function() if callable(function) else None:
        case (nn.Module() as network, preprocessing) if callable(preprocessing) or isinstance(preprocessing, InputKind):
            return network, preprocessing
    raise ConfigError(f"--model {name} must be a function that returns (network, preprocessing).")


def _from_stdin() -> Iterator[Chunk]:
    if sys.stdin.isatty():
        say("Reading paths from stdin, one a line. End with Ctrl-D.")
    for line in sys.stdin.buffer:
        if name := os.fsdecode(line.removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")):
            yield Chunk([as_text(name)], [Path(name)])


def _from_path(path: Path, kind: InputKind, one_of_several: bool) -> Iterator[Chunk]:
    parts = readers.read(path, type(kind), labelled=False)

    def named(split: str, chunk: Chunk) -> Chunk:
        are_files = isinstance(chunk.inputs[0], Path)
        above = [as_text(str(path.parent if are_files and path.is_file() else path))] if one_of_several else []
        above += [split] if len(parts) > 1 and not are_files else []
        return replace(chunk, ids=[str(PurePosixPath(*above, name)) for name in chunk.ids]) if above else chunk

    return (named(split, chunk) for split, part in parts.items() for chunk in progress(part.chunks(), "Scoring"))


def is_live(inputs: list[str]) -> bool:
    return inputs in ([], ["-"])


@dataclass(frozen=True)
class FileScorer:
    """A bundle, and the kind of input that files are decoded to for it."""

    monitor: Monitor
    kind: InputKind
    in_time_order: bool

    @classmethod
    def of(cls, arguments: Namespace, in_time_order: bool) -> "FileScorer":
        keep_freed_memory()
        network, preprocessing = _own_model(arguments.model) if arguments.model else (None, None)
        monitor = load(arguments.bundle, network)
        if monitor.kind is None:
            raise ConfigError("This bundle was fitted to embeddings, so it cannot read files. Use it from Python.")
        kind = TransformedImages(monitor.kind.shape, preprocessing) if callable(preprocessing) else preprocessing
        kind = kind or monitor.kind
        if arguments.channels is not None:
            kind = kind.with_channels([name.strip() for name in arguments.channels.split(",")])
        return cls(monitor, kind, in_time_order)

    def assess(self, inputs: list[str]) -> Iterator[tuple[list[str], np.ndarray, Assessment]]:
        """Ids, start times and results. Paths that do not exist are refused before the first."""
        if is_live(inputs):
            chunks = _from_stdin()
        else:
            chunks = chain(*(_from_path(Path(name), self.kind, len(inputs) > 1) for name in inputs))
        return (
            self._assessed(chunk, decoded)
            for chunk in chunks
            for decoded in self.kind.decode(chunk, self.in_time_order)
        )

    def _assessed(self, chunk: Chunk, decoded: Decoded) -> tuple[list[str], np.ndarray, Assessment]:
        result = self.monitor.assess(decoded.inputs).with_rejected(decoded.problems)
        return [chunk.ids[row] for row in decoded.rows], decoded.starts, result
