"""Fetching official data sets. Nothing appears under the data root until it is whole and its checksum is right."""

import socket
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock
from torchvision.datasets.utils import download_and_extract_archive

from misgiving.console import say
from misgiving.errors import MissingDataError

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
        say(f"Downloading {self.name} ({self.megabytes:,} MB) to {root}")
        usual_timeout = socket.getdefaulttimeout()
        socket.setdefaulttimeout(_TIMEOUT_SECONDS)  # torchvision would wait for ever on a silent server
        try:
            root.mkdir(parents=True, exist_ok=True)
            with FileLock(root / f".{self.name}.lock"), tempfile.TemporaryDirectory(None, ".partial-", root) as staging:
                if not self.is_in(root):
                    self.fetch(Path(staging))
                    for entry in self.entries:
                        (root / entry).parent.mkdir(exist_ok=True)
                        (Path(staging) / entry).replace(root / entry)
        except (OSError, RuntimeError, HTTPException) as error:
            cause = " ".join(str(error).split())[-160:].rstrip(".")
            raise MissingDataError(f"{self.name} could not be downloaded ({cause}). {remedy}") from error
        finally:
            socket.setdefaulttimeout(usual_timeout)


def archive(url: str, md5: str, megabytes: int, folder: str) -> Download:
    """An archive that unpacks to `folder`."""

    def fetch(staging: Path) -> None:
        download_and_extract_archive(url, staging, md5=md5, remove_finished=True)

    return Download(folder, megabytes, (folder,), fetch, f"the folder {folder}/ from {url}")
