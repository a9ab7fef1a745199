"""Files in class folders, with or without train/, val/ and test/ above them; or loose files."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from misgiving.data.chunks import CHUNK_ROWS, SPLIT_NAMES, SUBFOLDER, UNSPLIT, Chunk, Part
from misgiving.data.names import as_text, natural_key
from misgiving.errors import DataError


def walk(root: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """Every file under `root` in natural order, without hidden ones. Links are followed, but not in circles."""
    real = os.path.realpath(root)
    if real in above:
        return
    try:
        entries = sorted(os.scandir(root), key=lambda entry: natural_key(entry.name))
    except OSError as error:
        raise DataError(f"Cannot list {root}: {error.strerror}.") from error
    for entry in entries:
        if not entry.name.startswith((".", "__MACOSX")):
            yield from walk(root / entry.name, (*above, real)) if entry.is_dir() else [root / entry.name]


def only(suffixes: Collection[str], files: list[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]


def read(root: Path, files: list[Path]) -> dict[str, Part]:
    depth = len(root.parts) - root.is_file()
    places = [file.parts[depth:-1] for file in files]
    # Without class folders below it, a folder named train is itself a class.
    is_split = any(len(place) > 1 and place[0].lower() in SPLIT_NAMES for place in places)
    by_split = defaultdict(list)
    for file, place in zip(files, places, strict=True):
        by_split[SPLIT_NAMES.get(place[0].lower(), UNSPLIT) if is_split and place else UNSPLIT].append(file)
    return {split: part(root, members, in_split=split != UNSPLIT) for split, members in by_split.items()}


def part(root: Path, files: list[Path], in_split: bool = False) -> Part:
    depth = len(root.parts) - root.is_file()

    def chunks() -> Iterator[Chunk]:
        for start in range(0, len(files), CHUNK_ROWS):
            some = files[start : start + CHUNK_ROWS]
            ids = [as_text("/".join(file.parts[depth:])) for file in some]
            folders = [file.parts[depth + in_split : -1] for file in some]
            labels = np.array([unicodedata.normalize("NFC", as_text(names[0])) if names else "" for names in folders])
            subfolders = np.array([as_text(names[1]) if len(names) > 1 else "" for names in folders])
            yield Chunk(ids, some, labels, {SUBFOLDER: subfolders})

    return Part(str(root), len(files), chunks)
