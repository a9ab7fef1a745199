"""A set of decoded inputs. Subsets share one cache, so they cost nothing."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from misgiving.data.cache import InputCache
from misgiving.data.chunks import rows_at_once

if TYPE_CHECKING:
    from misgiving.inputs import InputKind

WINDOW_MARK = "@"


class LeftOut(NamedTuple):
    name: str
    cause: str


@dataclass(frozen=True)
class Examples:
    """`rows` are places in the `cache`. `labels` are class names, "" if unknown.

    Copies have equal `digests`, and the pages or windows of one file equal `sources`.
    """

    origin: str
    kind: InputKind
    cache: InputCache
    rows: np.ndarray
    labels: np.ndarray
    ids: np.ndarray
    digests: np.ndarray
    sources: np.ndarray
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    left_out: list[LeftOut] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: np.ndarray) -> Examples:
        columns = {name: column[rows] for name, column in self.columns.items()}
        arrays = {name: getattr(self, name)[rows] for name in ("rows", "labels", "ids", "digests", "sources")}
        return replace(self, **arrays, columns=columns)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cache.shape

    def read(self, rows: np.ndarray | slice = slice(None)) -> Tensor:
        """N×C×H×W images, as uint8 or floats in [0, 1]; N×C×T signals; or rows of UTF-8 bytes."""
        return self.cache.read(self.rows[rows])

    def for_network(self, rows: np.ndarray | slice = slice(None)) -> Tensor:
        return self.kind.for_network(self.read(rows))

    def pieces(self) -> Iterator[Tensor]:
        size = rows_at_once(self.shape)
        return (self.read(slice(start, start + size)) for start in range(0, len(self), size))

    def with_inputs(self, pieces: Iterator[Tensor], origin: str) -> Examples:
        """The same examples with other inputs, which come in their order."""
        cache = InputCache.of(self.shape, (first := next(pieces)).dtype, len(self))
        for piece in chain([first], pieces):
            cache.add(piece)
        return replace(self, origin=origin, cache=cache, rows=np.arange(len(self)))

    def sample(self, count: int | None) -> Examples:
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
