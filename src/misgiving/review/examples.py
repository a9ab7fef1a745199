"""Finds a few inputs again by their ids, to show them."""

from pathlib import Path

import numpy as np

from misgiving.data import readers
from misgiving.data.chunks import Chunk
from misgiving.data.readers.found_files import Purpose
from misgiving.inputs import InputKind

_PAGE_OR_WINDOW = ("#", "@")


def _source_of(name: str, path: Path) -> str:
    """The id of a page or a window begins with that of its file."""
    starts = (name.rpartition(mark)[0] for mark in _PAGE_OR_WINDOW)
    return next((start for start in starts if start and (path / start).is_file()), name)


def _pictures(chunk: Chunk, kind: InputKind, wanted: set[str]) -> dict[str, np.ndarray]:
    """Where a file has many inputs and none has a wanted id, the first stands for it."""
    found: dict[str, np.ndarray] = {}
    for decoded in kind.decode(chunk):
        usable = [place for place in range(len(decoded.rows)) if place not in decoded.problems]
        for row, place in enumerate(usable):
            source = chunk.ids[decoded.rows[place]]
            for name in {kind.input_id(source, decoded.starts[place]), source} & wanted - set(found):
                if (pictures := kind.pictures(decoded.inputs[row : row + 1])) is not None:
                    found[name] = pictures[0]
    return found


def find_examples(ids: set[str], path: Path, kind: InputKind, purpose: Purpose) -> dict[str, np.ndarray]:
    """A picture or a text for each of the `ids` that `path` holds. Files are opened by name, without a search."""
    files = {source for name in ids if (path / (source := _source_of(name, path))).is_file()}
    if files or not ids:
        return _pictures(Chunk(sorted(files), [path / name for name in sorted(files)]), kind, ids) if files else {}
    found, sources = (
        dict[str, np.ndarray](),
        ids | {name.rpartition(mark)[0] for name in ids for mark in _PAGE_OR_WINDOW},
    )
    for part in readers.read(path, type(kind), purpose=purpose).values():
        for chunk in part.chunks():
            if rows := [row for row, name in enumerate(chunk.ids) if name in sources]:
                found = _pictures(chunk.subset(rows), kind, ids) | found
    return found
