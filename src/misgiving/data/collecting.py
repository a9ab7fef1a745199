"""Decodes a whole split into the cache, and notes what is left out."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from xxhash import xxh3_64_intdigest

from misgiving.data.cache import InputCache
from misgiving.data.chunks import SUBFOLDER, Chunk, Part
from misgiving.data.decoding import Decoded
from misgiving.data.examples import Examples, LeftOut
from misgiving.data.groups import group_column, is_filled
from misgiving.data.labels import label_names
from misgiving.data.settings import DataSettings
from misgiving.errors import DataError, NoLabelsError
from misgiving.utils.batches import find_not_finite
from misgiving.utils.console import listing, progress

if TYPE_CHECKING:
    from misgiving.inputs import InputKind

_MOST_NAMED = 10


@dataclass
class _Collection:
    part: Part
    kind: InputKind
    settings: DataSettings
    cache: InputCache | None = None
    ids: list[str] = field(default_factory=list)
    labels: list[np.ndarray] = field(default_factory=list)
    digests: list[np.ndarray] = field(default_factory=list)
    sources: list[np.ndarray] = field(default_factory=list)
    columns: list[dict[str, np.ndarray]] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    unreadable: list[LeftOut] = field(default_factory=list)
    blank: list[LeftOut] = field(default_factory=list)

    def add(self, chunk: Chunk, labels: np.ndarray, first_source: int, decoded: Decoded) -> None:
        rows = np.array(decoded.rows)
        ids = [
            self.kind.input_id(chunk.ids[row], start)
            for row, start in zip(decoded.rows, decoded.starts.tolist(), strict=True)
        ]
        self.unreadable += [LeftOut(chunk.ids[int(rows[place])], cause) for place, cause in decoded.problems.items()]
        places, inputs = np.delete(np.arange(len(rows)), list(decoded.problems)), decoded.inputs
        if not len(places):
            return
        broken, blank = find_not_finite(inputs), self.kind.blank(inputs)
        if self.settings.rules == 1 and self.kind.timed and not self.kind.windowed:  # release 0.1 kept silent clips
            blank = {}
        self.unreadable += [LeftOut(ids[places[row]], cause) for row, cause in broken.items()]
        self.blank += [LeftOut(ids[places[row]], cause) for row, cause in blank.items()]
        dropped = [*broken, *blank]
        if self.settings.rules == 1 and not self.kind.timed:  # release 0.1 read only the first page
            dropped += np.flatnonzero(decoded.starts[places] > 1).tolist()
        if dropped:
            kept = np.delete(np.arange(len(places)), dropped).tolist()
            places, inputs = places[kept], inputs[kept]
        if len(places):
            self.cache = self.cache or InputCache.of(self.kind.shape, inputs.dtype, self.part.size)
            self.digests.append(np.fromiter(map(xxh3_64_intdigest, self.cache.add(inputs)), np.uint64))
            self.ids += [ids[place] for place in places.tolist()]
            self.labels.append(labels[rows[places]])
            self.sources.append(first_source + rows[places])
            self.columns.append({name: column[rows[places]] for name, column in chunk.columns.items()})

    def check(self) -> None:
        origin = self.part.origin
        if self.unreadable and not (self.settings.skip_unreadable and self.cache):
            (name, cause), *others = self.unreadable
            more = f" Also unusable: {listing([name for name, _ in others], _MOST_NAMED)}." if others else ""
            raise DataError(f"{origin}, input {name}: {cause}.{more} data.skip_unreadable=true leaves such inputs out.")
        if len(self.blank) > len(self.ids):
            raise DataError(f"In most of {origin}, {self.blank[0].cause}.{self.kind.if_mostly_blank}")
        if self.cache is None:
            raise DataError(f"{origin} is empty.")

    def examples(self) -> Examples:
        assert self.cache is not None
        shared = [name for name in self.columns[0] if all(name in piece for piece in self.columns)]
        columns = {name: np.concatenate([piece[name] for piece in self.columns]) for name in shared}
        labels, subfolders = np.concatenate(self.labels), columns.pop(SUBFOLDER, None)
        named = group_column(columns, self.settings.rules)
        if named is None or (self.settings.rules > 1 and not is_filled(columns[named])):
            columns |= self._groups(subfolders, labels)
        return Examples(
            self.part.origin,
            self.kind,
            self.cache,
            np.arange(self.cache.count),
            labels,
            np.array(self.ids),
            np.concatenate(self.digests),
            np.concatenate(self.sources),
            columns,
            self.left_out + self.unreadable + self.blank,
        )

    def _groups(self, subfolders: np.ndarray | None, labels: np.ndarray) -> dict[str, np.ndarray]:
        """Where the data names no groups, the files' names or their subfolders may."""
        folders = [""] * len(labels) if subfolders is None else subfolders.tolist()
        names = [self.kind.group_in(name) or folder for name, folder in zip(self.ids, folders, strict=True)]
        if self.kind.group_title == SUBFOLDER:
            by_class = defaultdict(set)
            for label, name in set(zip(labels.tolist(), names, strict=True)):
                by_class[label].add(name)
            # One folder in each class, as in cat/images, only wraps it.
            if self.settings.rules == 1 or all(len(found - {""}) <= 1 for found in by_class.values()):
                return {}
        return {self.kind.group_title: np.array(names)} if any(names) else {}


def collect(
    part: Part,
    kind: InputKind,
    names: list[str] | None = None,
    settings: DataSettings | None = None,
    no_label: tuple[str, ...] = (),
) -> Examples:
    """`names` stand for integer labels if the source names no classes itself.

    Inputs whose label is one of `no_label` are left out undecoded. If that is all of them, it raises NoLabelsError.
    """
    collection, passed, unlabelled = _Collection(part, kind, settings or DataSettings()), 0, list[LeftOut]()
    for whole in progress(part.chunks(), f"Reading {part.origin}"):
        chunk, labels = whole, _labels_of(whole, part.names or names)
        missing = np.isin(labels, no_label)
        unlabelled += [LeftOut(whole.ids[row], "no label") for row in np.flatnonzero(missing).tolist()]
        too_short = kind.without_inputs(whole)
        collection.left_out += too_short.values()
        if too_short or missing.any():
            rows = [row for row in np.flatnonzero(~missing).tolist() if row not in too_short]
            chunk, labels = whole.subset(rows), labels[rows]
        for decoded in kind.decode(chunk) if chunk.ids else []:
            collection.add(chunk, labels, passed, decoded)
        passed += len(whole.ids)
    if unlabelled and len(unlabelled) == passed:
        raise NoLabelsError(
            f"{part.origin}: input {unlabelled[0].name} has no label, and nor has any other.", unlabelled
        )
    collection.left_out += unlabelled
    collection.check()
    return collection.examples()


def _labels_of(chunk: Chunk, names: list[str] | None) -> np.ndarray:
    return np.full(len(chunk.ids), "") if chunk.labels is None else label_names(chunk.labels, names)
