"""A set of decoded inputs. Subsets share one cache, so they cost nothing."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from misgiving.data.cache import InputCache
from misgiving.data.chunks import SUBFOLDER, Chunk, Part, rows_at_once
from misgiving.data.decoding import Decoded
from misgiving.data.labels import label_names
from misgiving.errors import DataError
from misgiving.utils.batches import find_not_finite
from misgiving.utils.console import listing, progress, say

if TYPE_CHECKING:
    from misgiving.inputs import InputKind

WINDOW_MARK = "@"
GROUP_COLUMNS = ("patient", "patient_id", "subject", "subject_id", "speaker", "speaker_id", "recording")


@dataclass(frozen=True)
class Examples:
    """`rows` are places in the `cache`. `labels` are class names, "" if unknown."""

    origin: str
    kind: "InputKind"
    cache: InputCache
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
        return self.cache.shape

    def read(self, rows: np.ndarray | slice = slice(None)) -> Tensor:
        """N×C×H×W images, as uint8 or floats in [0, 1]; or N×C×T signals."""
        return self.cache.read(self.rows[rows])

    def for_network(self, rows: np.ndarray | slice = slice(None)) -> Tensor:
        return self.kind.for_network(self.read(rows))

    def pieces(self) -> Iterator[Tensor]:
        size = rows_at_once(self.shape)
        return (self.read(slice(start, start + size)) for start in range(0, len(self), size))

    def with_inputs(self, pieces: Iterator[Tensor], origin: str) -> "Examples":
        """The same examples with other inputs, which come in their order."""
        cache = InputCache(self.shape, (first := next(pieces)).dtype, len(self))
        for piece in chain([first], pieces):
            cache.add(piece)
        return replace(self, origin=origin, cache=cache, rows=np.arange(len(self)))

    def sample(self, count: int | None) -> "Examples":
        """At most `count` of them, always the same ones, in their order."""
        if count is None or count >= len(self):
            return self
        return self[np.sort(np.random.default_rng(0).permutation(len(self))[:count])]

    def record(self) -> dict[str, Any]:
        return {"origin": self.origin, "fingerprint": self.fingerprint, "count": len(self)}

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(str(torch.Size((len(self), *self.shape))).encode())
        for piece in self.pieces():
            digest.update(piece.movedim(1, -1).numpy().data)
        digest.update("\0".join(self.labels.tolist()).encode())
        return digest.hexdigest()[:16]


def _decoded(part: Part, kind: "InputKind") -> Iterator[tuple[Chunk, Decoded]]:
    for chunk in map(kind.trainable, part.chunks()):
        for decoded in kind.decode(chunk):
            for place, problem in (decoded.problems or find_not_finite(decoded.inputs)).items():
                raise DataError(f"{part.origin}, input {chunk.ids[decoded.rows[place]]}: {problem}.")
            yield chunk, decoded


def _without_blank(examples: Examples, blank: dict[int, str]) -> Examples:
    if not blank:
        return examples
    cause = next(iter(blank.values()))
    if 2 * len(blank) > len(examples):
        raise DataError(f"In most of {examples.origin}, {cause}. An .npz file can state its `unit`.")
    say(f"Left out because {cause}: {listing(examples.ids[list(blank)].tolist())}")
    return examples[np.setdiff1d(np.arange(len(examples)), list(blank))]


def _with_group_column(columns: dict[str, np.ndarray], ids: list[str], kind: "InputKind") -> dict[str, np.ndarray]:
    """Where the data names no groups, the files' names or their subfolders may."""
    subfolders = columns.pop(SUBFOLDER, np.full(len(ids), "")).tolist()
    if kind.group_title and not any(name.casefold() in GROUP_COLUMNS for name in columns):
        names = [kind.group_in(name) or subfolder for name, subfolder in zip(ids, subfolders, strict=True)]
        if any(names):
            columns[kind.group_title] = np.array(names)
    return columns


def collect(part: Part, kind: "InputKind", names: list[str] | None = None) -> Examples:
    """Decode a whole split. `names` stand for integer labels if the source names no classes itself."""
    cache, labels, ids, columns, blank = None, [], list[str](), [], dict[int, str]()
    for chunk, decoded in progress(_decoded(part, kind), f"Reading {part.origin}"):
        cache, rows = cache or InputCache(kind.shape, decoded.inputs.dtype, part.size), decoded.rows
        blank |= {cache.count + row: cause for row, cause in kind.blank(decoded.inputs).items()}
        cache.add(decoded.inputs)
        if kind.windowed:
            ids += [f"{chunk.ids[row]}{WINDOW_MARK}{at:.2f}" for row, at in zip(rows, decoded.starts, strict=True)]
        else:
            ids += [chunk.ids[row] for row in rows]
        unlabelled = np.full(len(rows), "")
        labels.append(unlabelled if chunk.labels is None else label_names(chunk.labels[rows], part.names or names))
        columns.append({name: column[rows] for name, column in chunk.columns.items()})
    if cache is None:
        raise DataError(f"{part.origin} is empty.")
    shared = [name for name in columns[0] if all(name in piece for piece in columns)]
    joined = {name: np.concatenate([piece[name] for piece in columns]) for name in shared}
    joined = _with_group_column(joined, ids, kind)
    rows_in_cache = np.arange(cache.count)
    examples = Examples(part.origin, kind, cache, rows_in_cache, np.concatenate(labels), np.array(ids), joined)
    return _without_blank(examples, blank)
