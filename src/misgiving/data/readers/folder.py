"""Files in class folders, with or without train/, val/ and test/ above them; or loose files."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from misgiving.data.chunks import CHUNK_ROWS, SPLIT_NAMES, UNSPLIT, Chunk, Part
from misgiving.data.decoding import audio, edf, images
from misgiving.data.names import as_text, natural_key, speaker_in
from misgiving.errors import DataError
from misgiving.forms import Kind

SUFFIXES: dict[Kind, set[str]] = {"images": images.SUFFIXES, "audio": audio.SUFFIXES, "eeg": edf.SUFFIXES}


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


def only(kind: Kind, files: list[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in SUFFIXES[kind]]


def read(root: Path, files: list[Path], kind: Kind) -> dict[str, Part]:
    depth = len(root.parts) - root.is_file()
    places = [file.parts[depth:-1] for file in files]
    # Without class folders below it, a folder named train is itself a class.
    is_split = any(len(place) > 1 and place[0].lower() in SPLIT_NAMES for place in places)
    by_split = defaultdict(list)
    for file, place in zip(files, places, strict=True):
        by_split[SPLIT_NAMES.get(place[0].lower(), UNSPLIT) if is_split and place else UNSPLIT].append(file)
    return {split: part(root, members, kind, in_split=split != UNSPLIT) for split, members in by_split.items()}


def _whose(file: Path, folders: tuple[str, ...]) -> str:
    """The speaker or patient, as far as the name of the file or a folder inside the class folder says."""
    return as_text(speaker_in(file.name) or (folders[1] if len(folders) > 1 else ""))


def part(root: Path, files: list[Path], kind: Kind, in_split: bool = False) -> Part:
    depth = len(root.parts) - root.is_file()

    def chunks() -> Iterator[Chunk]:
        for start in range(0, len(files), CHUNK_ROWS):
            some = files[start : start + CHUNK_ROWS]
            ids = [as_text("/".join(file.parts[depth:])) for file in some]
            folders = [file.parts[depth + in_split : -1] for file in some]
            labels = np.array([unicodedata.normalize("NFC", as_text(names[0])) if names else "" for names in folders])
            column = {"audio": "speaker", "eeg": "patient"}.get(kind)
            yield Chunk(ids, some, labels, {column: np.array(list(map(_whose, some, folders)))} if column else {})

    return Part(str(root), len(files), chunks)
