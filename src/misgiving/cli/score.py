"""`misgiving score` and `misgiving monitor`."""

import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from torch import nn

from misgiving.allocator import keep_freed_memory
from misgiving.cli.writers import check_target, writing
from misgiving.console import progress, say
from misgiving.data import readers
from misgiving.data.chunks import Chunk, Part
from misgiving.data.decoding import Decoded, decode, decode_with
from misgiving.data.readers.folder import as_text
from misgiving.errors import ConfigError
from misgiving.monitor import Monitor, load
from misgiving.preprocessing import inputs_at_once


def _own_model(name: str) -> tuple[nn.Module, Callable[..., Any]]:
    sys.path.insert(0, str(Path.cwd()))
    try:
        function = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f"--model {name} cannot be imported as package.module:function: {error}") from error
    match function() if callable(function) else None:
        case (nn.Module() as network, transform) if callable(transform):
            return network, transform
    raise ConfigError(f"--model {name} must be a function that returns (network, preprocessing).")


def _open(bundle: Path, model: str | None) -> tuple[Monitor, Callable[[Chunk], Decoded], int]:
    """The monitor, its way of decoding, and how many inputs to decode at once."""
    network, transform = _own_model(model) if model else (None, None)
    monitor = load(bundle, network)
    if monitor.guard is None:
        raise ConfigError(f"{bundle} was fitted to embeddings, so it cannot read images. Use it from Python.")
    shape = tuple(monitor.guard.shape)
    if transform is None:
        return monitor, partial(decode, shape=shape), 4 * inputs_at_once(shape)
    channels = 3 if len(shape) == 3 and shape[0] > 1 else 1
    return monitor, partial(decode_with, transform=transform, channels=channels), 4 * inputs_at_once(shape)


def _from_stdin() -> Iterator[Chunk]:
    if sys.stdin.isatty():
        say("Reading image paths from stdin, one a line. End with Ctrl-D.")
    for line in sys.stdin.buffer:
        if name := os.fsdecode(line.removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")):
            yield Chunk([as_text(name)], [Path(name)])


def _from_parts(parts: dict[str, Part], size: int) -> Iterator[Chunk]:
    for split, part in parts.items():
        for chunk in progress(part.chunks(), "Scoring"):
            numbered_by_split = len(parts) > 1 and not isinstance(chunk.images[0], Path)
            ids = [f"{split}/{name}" for name in chunk.ids] if numbered_by_split else chunk.ids
            yield from (Chunk(ids[i : i + size], chunk.images[i : i + size]) for i in range(0, len(ids), size))


def run(arguments: Namespace) -> None:
    keep_freed_memory()
    live, state = arguments.input == "-", getattr(arguments, "state", None)
    resumed = state if state and state.exists() else None
    append = live and bool(resumed) and not arguments.overwrite
    check_target(arguments.output, live, arguments.overwrite or append)
    monitor, decoder, size = _open(arguments.bundle, arguments.model)
    chunks = _from_stdin() if live else _from_parts(readers.read(Path(arguments.input)), size)
    stream = monitor.stream(resumed) if arguments.command == "monitor" else None
    counts = Counter[str]()
    with writing(arguments.output, stream.update([]) if stream else monitor.assess([]), live, append) as write:
        for chunk in chunks:
            decoded = decoder(chunk)
            result = monitor.assess(decoded.inputs).with_rejected(decoded.problems)
            result = stream.follow(result) if stream else result
            write(chunk.ids, result)
            counts.update(result.verdict.tolist())
            if stream and state and live:
                stream.save(state)
    if stream and state:
        stream.save(state)
    say(f"{counts['accept']:,} accepted, {counts['flag']:,} flagged, {counts['reject']:,} rejected")
