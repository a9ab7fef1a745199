"""Lists the files under a folder."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from misgiving.data.names import natural_key
from misgiving.errors import DataError


def walk(root: Path, skipped: dict[Path, str] | None = None, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """Every file in natural order, and links that lead nowhere. `skipped` receives the rest, with the reason."""
    skipped, real = {} if skipped is None else skipped, os.path.realpath(root)
    if real in above:
        skipped[root] = "a link to a folder above it"
        return
    try:
        entries = sorted(os.scandir(root), key=lambda entry: natural_key(entry.name))
    except OSError as error:
        raise DataError(f"Cannot list {root}: {error.strerror}.") from error
    for entry in entries:
        path = root / entry.name
        if entry.name.startswith((".", "__MACOSX", "~$")):
            skipped[path] = "hidden"
        elif os.path.isdir(path) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112
            yield from walk(path, skipped, (*above, real))
        elif entry.is_symlink() or entry.is_file():
            yield path
        else:
            skipped[path] = "not a regular file"


def only(suffixes: Collection[str], files: list[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]
