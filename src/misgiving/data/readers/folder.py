"""Image files: class folders, with or without train/, val/ and test/ above them, or loose images."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from misgiving.data.chunks import CHUNK_ROWS, SPLIT_NAMES, UNSPLIT, Chunk, Part
from misgiving.data.decoding import SUFFIXES
from misgiving.errors import DataError

_DIGITS = re.compile(r"([0-9]+)")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts frame2 before frame10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(_DIGITS.split(name.casefold()))], name


def list_files(root: Path, above: tuple[str, ...] = ()) -> list[Path]:
    """Every file under `root` in natural order, without hidden ones. Links are followed, but not in circles."""
    real, files = os.path.realpath(root), []
    if real in above:
        return []
    try:
        entries = sorted(os.scandir(root), key=lambda entry: natural_key(entry.name))
    except OSError as error:
        raise DataError(f"Cannot list {root}: {error.strerror}.") from error
    for entry in entries:
        if not entry.name.startswith((".", "__MACOSX")):
            files += list_files(root / entry.name, (*above, real)) if entry.is_dir() else [root / entry.name]
    return files


def only_images(files: list[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in SUFFIXES]


def as_text(name: str) -> str:
    """A file name that can be written to UTF-8, whatever bytes it holds."""
    return os.fsencode(name).decode(errors="backslashreplace")


def read(root: Path, images: list[Path]) -> dict[str, Part]:
    depth = len(root.parts) - root.is_file()
    places = [image.parts[depth:-1] for image in images]
    # Without class folders below it, a folder named train is itself a class.
    is_split = any(len(place) > 1 and place[0].lower() in SPLIT_NAMES for place in places)
    by_split = defaultdict(list)
    for image, place in zip(images, places, strict=True):
        by_split[SPLIT_NAMES.get(place[0].lower(), UNSPLIT) if is_split and place else UNSPLIT].append(image)
    return {split: _part(root, files, depth, depth + (split != UNSPLIT)) for split, files in by_split.items()}


def _part(root: Path, images: list[Path], depth: int, class_depth: int) -> Part:
    def chunks() -> Iterator[Chunk]:
        for start in range(0, len(images), CHUNK_ROWS):
            files = images[start : start + CHUNK_ROWS]
            ids = [as_text("/".join(file.parts[depth:])) for file in files]
            folders = [file.parts[class_depth] if len(file.parts) > class_depth + 1 else "" for file in files]
            yield Chunk(ids, files, np.array([unicodedata.normalize("NFC", as_text(name)) for name in folders]))

    return Part(str(root), len(images), chunks)
