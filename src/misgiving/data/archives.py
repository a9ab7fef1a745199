"""Unpacks a downloaded archive, unless it is too large or would write outside its folder."""

import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from misgiving.errors import DataError

MAX_BYTES, MAX_FILES = 64 * 2**30, 2_000_000


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    """Each entry's name, declared size and content; a folder has none."""
    if zipfile.is_zipfile(archive) and not tarfile.is_tarfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                yield info.filename, info.file_size, None if info.is_dir() else zipped.open(info)
        return
    with tarfile.open(archive, "r|*") as tarred:
        for entry in tarred:
            if not (entry.isfile() or entry.isdir()):
                raise DataError(f"{archive.name} holds {entry.name}, which is a link or a device")
            yield entry.name, entry.size, tarred.extractfile(entry)


def unpack(archive: Path, folder: Path) -> None:
    total = 0
    try:
        for count, (name, size, content) in enumerate(_members(archive), start=1):
            total, spelt = total + size, PureWindowsPath(name)  # knows both separators, and drives
            if spelt.anchor or ".." in spelt.parts:
                raise DataError(f"{archive.name} holds {name}, which would lie outside its folder")
            if total > MAX_BYTES or count > MAX_FILES:
                raise DataError(f"{archive.name} is over the limits of {MAX_BYTES >> 30} GiB and {MAX_FILES:,} files")
            if content is not None:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with (folder / name).open("wb") as file:
                    shutil.copyfileobj(content, file)
    except (tarfile.TarError, zipfile.BadZipFile) as error:
        raise DataError(f"{archive.name} is damaged: {error}") from error
