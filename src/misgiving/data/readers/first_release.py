"""Folders as release 0.1 read them, so that its runs keep their splits."""

from pathlib import Path

from misgiving.data.chunks import UNSPLIT
from misgiving.data.names import SPLIT_NAMES, as_text
from misgiving.data.readers import folder
from misgiving.data.readers.layout import Entries, Place, folders_of

_SUFFIXES = """
    .png .jpg .jpeg .jpe .jfif .bmp .gif .tif .tiff .webp .avif .ppm .pgm .pbm .pnm .heic .heif
    .wav .wave .flac .ogg .opus .mp3 .aif .aiff .m4a .aac .edf
""".split()  # noqa: SIM905


def known_among(files: list[Path]) -> list[Path]:
    return folder.only(_SUFFIXES, files)


def entries(root: Path, files: list[Path]) -> Entries:
    all_folders, places = set(folders_of(root, files)), {}
    is_split = any(len(folders) > 1 and folders[0].lower() in SPLIT_NAMES for folders in all_folders)
    for folders in all_folders:
        split = SPLIT_NAMES.get(folders[0].lower(), UNSPLIT) if is_split and folders else UNSPLIT
        places[folders] = Place(split, *map(as_text, folders[split != UNSPLIT :][:2]))
    return Entries.at(root, files, places)
