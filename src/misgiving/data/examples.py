"""A set of decoded inputs. Subsets share one shelf, so they cost nothing."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress
from typing import cast

import numpy as np
import torch
from torch import Tensor

from misgiving.console import progress, say
from misgiving.data.chunks import Chunk, Interval, Part, rows_at_once
from misgiving.data.decoding import Decoded, decode
from misgiving.data.labels import label_names
from misgiving.data.names import listing
from misgiving.data.shelf import Shelf
from misgiving.errors import DataError
from misgiving.forms import Form, Waveforms
from misgiving.preprocessing import find_unusable

WINDOW_MARK = "@"


@dataclass(frozen=True)
class Examples:
    """`rows` are places on the `shelf`. `labels` are class names, "" if unknown."""

    origin: str
    shelf: Shelf
    rows: np.ndarray
    labels: np.ndarray
    ids: np.ndarray
    columns: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, rows=self.rows[rows], labels=self.labels[rows], ids=self.ids[rows], columns=columns)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.shelf.shape

    def read(self, rows: np.ndarray | slice = slice(None)) -> Tensor:
        """N×C×H×W images, as uint8 or floats in [0, 1]; or N×C×T signals."""
        return self.shelf.read(self.rows[rows])

    def pieces(self) -> Iterator[Tensor]:
        size = rows_at_once(self.shape)
        return (self.read(slice(start, start + size)) for start in range(0, len(self), size))

    def with_inputs(self, pieces: Iterator[Tensor], origin: str) -> "Examples":
        """The same examples with other inputs, which come in their order."""
        shelf = Shelf(self.shape, (first := next(pieces)).dtype, len(self))
        for piece in chain([first], pieces):
            shelf.add(piece)
        return replace(self, origin=origin, shelf=shelf, rows=np.arange(len(self)))

    def sample(self, count: int | None) -> "Examples":
        """At most `count` of them, always the same ones, in their order."""
        if count is None or count >= len(self):
            return self
        return self[np.sort(np.random.default_rng(0).permutation(len(self))[:count])]

    def facts(self) -> dict[str, str | int]:
        """What a run records of them."""
        return {"origin": self.origin, "fingerprint": self.fingerprint, "count": len(self)}

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(str(torch.Size((len(self), *self.shape))).encode())
        for piece in self.pieces():
            digest.update(piece.movedim(1, -1).numpy().data)
        digest.update("\0".join(self.labels.tolist()).encode())
        return digest.hexdigest()[:16]


def _without_short_intervals(chunk: Chunk, form: Form) -> Chunk:
    """Tables of events often list a few that hold no whole window."""
    if not (isinstance(form, Waveforms) and isinstance(chunk.inputs[0], Interval)):
        return chunk
    intervals = cast(Sequence[Interval], chunk.inputs)
    fits = np.array([form.is_long_enough(interval.end - interval.start) for interval in intervals])
    if short := [f"{interval.file.name} at {interval.start:g} s" for interval in compress(intervals, ~fits)]:
        say(f"Left out as too short for a window of {form.seconds:.3g} s (data.seconds): {listing(short)}")
    columns = {name: column[fits] for name, column in chunk.columns.items()}
    labels = None if chunk.labels is None else chunk.labels[fits]
    return Chunk(list(compress(chunk.ids, fits)), list(compress(intervals, fits)), labels, columns)


def _without_flat_windows(examples: Examples, form: Form) -> Examples:
    """A monitor rejects these unseen, so they must not set its thresholds."""
    flat = np.concatenate([np.isin(np.arange(len(x)), list(form.admit(x)[1])) for x in examples.pieces()])
    if flat.mean() > 0.5:
        raise DataError(f"{examples.origin} is mostly flat, or not in microvolts. An .npz file can state its `unit`.")
    if flat.any():
        say(f"Left out as flat: {listing(examples.ids[flat].tolist())}")
    return examples[~flat]


def _decoded(part: Part, form: Form) -> Iterator[tuple[Chunk, Decoded]]:
    for chunk in (_without_short_intervals(chunk, form) for chunk in part.chunks()):
        for decoded in decode(chunk, form):
            problems = decoded.problems or ({} if form.kind == "images" else find_unusable(decoded.inputs, False))
            for place, problem in problems.items():
                raise DataError(f"{part.origin}, input {chunk.ids[decoded.rows[place]]}: {problem}.")
            yield chunk, decoded


def collect(part: Part, form: Form, names: list[str] | None = None) -> Examples:
    """Decode a whole split. `names` stand for integer labels if the source names no classes itself."""
    shelf, labels, ids, columns = None, [], list[str](), []
    for chunk, decoded in progress(_decoded(part, form), f"Reading {part.origin}"):
        shelf, rows = shelf or Shelf(form.shape, decoded.inputs.dtype, part.size), decoded.rows
        shelf.add(decoded.inputs)
        if form.kind == "eeg":
            ids += [f"{chunk.ids[row]}{WINDOW_MARK}{at:.2f}" for row, at in zip(rows, decoded.starts, strict=True)]
        else:
            ids += [chunk.ids[row] for row in rows]
        unlabelled = np.full(len(rows), "")
        labels.append(unlabelled if chunk.labels is None else label_names(chunk.labels[rows], part.names or names))
        columns.append({name: column[rows] for name, column in chunk.columns.items()})
    if shelf is None:
        raise DataError(f"{part.origin} is empty.")
    shared = [name for name in columns[0] if all(name in piece for piece in columns)]
    joined = {name: np.concatenate([piece[name] for piece in columns]) for name in shared}
    examples = Examples(part.origin, shelf, np.arange(shelf.count), np.concatenate(labels), np.array(ids), joined)
    return _without_flat_windows(examples, form) if form.kind == "eeg" else examples
