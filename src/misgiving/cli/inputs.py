"""What `score` and `monitor` read, and how they decode it."""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from torch import nn

from misgiving.console import progress, say
from misgiving.data import readers
from misgiving.data.chunks import Chunk
from misgiving.data.decoding import Decoded, decode, decode_with
from misgiving.data.names import as_text
from misgiving.errors import ConfigError
from misgiving.forms import Kind, Pictures, Waveforms
from misgiving.monitor import Monitor


def own_model(name: str) -> tuple[nn.Module, Any]:
    sys.path.insert(0, str(Path.cwd()))
    try:
        function = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f"--model {name} cannot be imported as package.module:function: {error}") from error
    match function() if callable(function) else None:
        case (nn.Module() as network, preprocessing) if callable(preprocessing) or isinstance(preprocessing, Waveforms):
            return network, preprocessing
    raise ConfigError(f"--model {name} must be a function that returns (network, preprocessing).")


@dataclass(frozen=True)
class Decoder:
    kind: Kind
    decode: Callable[[Chunk], Iterator[Decoded]]

    @classmethod
    def of(cls, monitor: Monitor, preprocessing: Any, channels: str | None, in_time_order: bool) -> "Decoder":
        if monitor.guard is None:
            raise ConfigError("This bundle was fitted to embeddings, so it cannot read files. Use it from Python.")
        form = preprocessing or monitor.guard
        if channels is not None:
            names = [name.strip() for name in channels.split(",")]
            if not (isinstance(form, Waveforms) and form.kind == "eeg" and len(names) == form.shape[0]):
                raise ConfigError("--channels is for an EEG model, and needs one name for each of its channels.")
            form = replace(form, channels=names)
        if isinstance(form, Pictures | Waveforms):
            return cls(form.kind, partial(decode, form=form, in_time_order=in_time_order))
        return cls("images", partial(decode_with, transform=preprocessing, shape=tuple(monitor.guard.shape)))


def from_stdin() -> Iterator[Chunk]:
    if sys.stdin.isatty():
        say("Reading paths from stdin, one a line. End with Ctrl-D.")
    for line in sys.stdin.buffer:
        if name := os.fsdecode(line.removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")):
            yield Chunk([as_text(name)], [Path(name)])


def from_path(path: Path, kind: Kind) -> Iterator[Chunk]:
    parts = readers.read(path, kind, labelled=False)

    def named(split: str, chunk: Chunk) -> Chunk:
        numbered_by_split = len(parts) > 1 and not isinstance(chunk.inputs[0], Path)
        return replace(chunk, ids=[f"{split}/{name}" for name in chunk.ids]) if numbered_by_split else chunk

    return (named(split, chunk) for split, part in parts.items() for chunk in progress(part.chunks(), "Scoring"))
