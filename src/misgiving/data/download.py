"""Fetching official data sets. Nothing appears under the data root until it is whole and its checksum is right."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from misgiving.data.archives import unpack
from misgiving.data.transfer import fetch
from misgiving.errors import DataError, MissingDataError
from misgiving.utils.console import say
from misgiving.utils.files import PARTIAL, remove_partial


class RemoteFile(NamedTuple):
    """Its addresses are tried in turn. `place` is where it is to lie for unpacking."""

    urls: Sequence[str]
    md5: str
    place: str


@dataclass(frozen=True)
class Download:
    """`unpack(folder)` must turn the `files` there into `entries`; `advice` says what to put where by hand."""

    name: str
    megabytes: int
    entries: tuple[str, ...]
    files: Sequence[RemoteFile]
    unpack: Callable[[Path], object]
    advice: str

    def is_in(self, root: Path) -> bool:
        return all((root / entry).exists() for entry in self.entries)

    def ensure(self, root: Path, allowed: bool) -> None:
        if self.is_in(root):
            return
        remedy = f"Put {self.advice} in {root}, or set data.root to a folder that has it."
        if not allowed:
            raise MissingDataError(f"{self.name} is not in {root}, and data.download is false. {remedy}")
        try:
            root.mkdir(parents=True, exist_ok=True)
            with FileLock(root / f".{self.name}.lock"):  # another job that needs the same data waits
                if not self.is_in(root):
                    self._fetch_into(root)
        except (OSError, RuntimeError, EOFError, HTTPException, DataError) as error:
            cause = " ".join(str(error).split())[-160:].rstrip(".")
            again = " The same command goes on where this download stopped." * any(root.glob(f".{self.name}-*.part"))
            raise MissingDataError(f"{self.name} could not be downloaded ({cause}).{again} {remedy}") from error

    def _fetch_into(self, root: Path) -> None:
        say(f"Downloading {self.name} ({self.megabytes:,} MB) to {root}")
        prefix = f"{PARTIAL}{self.name}-"
        remove_partial(root, prefix)
        arrived = {file.place: _fetched(file, root / f".{self.name}-{file.md5}.part") for file in self.files}
        with tempfile.TemporaryDirectory(prefix=prefix, dir=root) as folder:
            staging = Path(folder)
            for place, file in arrived.items():
                (staging / place).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(file, staging / place)
            self.unpack(staging)
            for entry in self.entries:
                (root / entry).parent.mkdir(exist_ok=True)
                (staging / entry).replace(root / entry)


def _fetched(remote: RemoteFile, file: Path) -> Path:
    for url in remote.urls:
        try:
            fetch(url, remote.md5, file)
            break
        except OSError, HTTPException:
            if url == remote.urls[-1]:
                raise
    return file


def archive(url: str, md5: str, megabytes: int, folder: str, inside: str | None = None) -> Download:
    """An archive whose folder `inside`, by default of the same name, becomes `folder`."""
    name = url.rpartition("/")[2]

    def unpack_in(staging: Path) -> None:
        unpack(staging / name, staging / "unpacked")
        (staging / "unpacked" / (inside or folder)).rename(staging / folder)

    return Download(
        folder, megabytes, (folder,), [RemoteFile([url], md5, name)], unpack_in, f"the folder {folder}/ from {url}"
    )
