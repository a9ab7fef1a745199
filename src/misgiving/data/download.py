"""Fetching official data sets. Nothing appears under the data root until it is whole and its checksum is right."""

import socket
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock
from torchvision.datasets.utils import download_url

from misgiving.console import say
from misgiving.data.archives import unpack
from misgiving.errors import DataError, MissingDataError
from misgiving.files import PARTIAL, remove_partial

_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Download:
    """`fetch(folder)` must leave `entries` in that folder; `advice` says what to put where by hand."""

    name: str
    megabytes: int
    entries: tuple[str, ...]
    fetch: Callable[[Path], object]
    advice: str

    def is_in(self, root: Path) -> bool:
        return all((root / entry).exists() for entry in self.entries)

    def ensure(self, root: Path, allowed: bool) -> None:
        if self.is_in(root):
            return
        remedy = f"Put {self.advice} in {root}, or set data.root to a folder that has it."
        if not allowed:
            raise MissingDataError(f"{self.name} is not in {root}, and data.download is false. {remedy}")
        usual_timeout = socket.getdefaulttimeout()
        socket.setdefaulttimeout(_TIMEOUT_SECONDS)  # torchvision would wait for ever on a silent server
        try:
            root.mkdir(parents=True, exist_ok=True)
            with FileLock(root / f".{self.name}.lock"):  # another job that needs the same data waits
                if not self.is_in(root):
                    self._fetch_into(root)
        except (OSError, RuntimeError, EOFError, HTTPException, DataError) as error:
            cause = " ".join(str(error).split())[-160:].rstrip(".")
            raise MissingDataError(f"{self.name} could not be downloaded ({cause}). {remedy}") from error
        finally:
            socket.setdefaulttimeout(usual_timeout)

    def _fetch_into(self, root: Path) -> None:
        say(f"Downloading {self.name} ({self.megabytes:,} MB) to {root}")
        prefix = f"{PARTIAL}{self.name}-"
        remove_partial(root, prefix)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=root) as staging:
            self.fetch(Path(staging))
            for entry in self.entries:
                (root / entry).parent.mkdir(exist_ok=True)
                (Path(staging) / entry).replace(root / entry)


def archive(url: str, md5: str, megabytes: int, folder: str, inside: str | None = None) -> Download:
    """An archive whose folder `inside`, by default of the same name, becomes `folder`."""

    def fetch(staging: Path) -> None:
        name = url.rpartition("/")[2]
        download_url(url, staging, name, md5)
        unpack(staging / name, staging / "unpacked")
        (staging / "unpacked" / (inside or folder)).rename(staging / folder)

    return Download(folder, megabytes, (folder,), fetch, f"the folder {folder}/ from {url}")
