"""Finds a named data set: at a path, in its official layout, as a local copy, or by download, in that order."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from misgiving.data import readers
from misgiving.data.chunks import Part
from misgiving.data.download import Download
from misgiving.data.readers import corrupted, digits, speech
from misgiving.data.readers.official import OFFICIAL
from misgiving.data.settings import DataSettings
from misgiving.errors import ConfigError, MissingDataError

if TYPE_CHECKING:
    from misgiving.inputs import InputKind


def data_root(root: str | None) -> Path:
    return Path(root or os.environ.get("MISGIVING_DATA") or user_cache_path("misgiving")).expanduser()


@dataclass(frozen=True)
class Library:
    """The data root, whether downloads into it are allowed, and the kind of input that is wanted."""

    root: Path
    download: bool
    kind: type[InputKind]
    settings: DataSettings = field(default_factory=DataSettings)

    @classmethod
    def at(cls, root: str | None, download: bool, kind: type[InputKind], settings: DataSettings) -> Library:
        return cls(data_root(root), download, kind, settings)

    def data_set(self, name: str, path: str | None, splits: tuple[str, ...]) -> dict[str, Part]:
        """`splits` are those that the caller needs of an official data set."""
        if name == "speech_commands" and (path is None or Path(path).is_dir()):
            return speech.read_commands(self.speech_folder(name, path))
        if path is not None:
            return readers.read(Path(path), self.kind, self.settings, "training" if "train" in splits else "shift")
        if name not in (*OFFICIAL, "digits"):
            raise ConfigError(f"The data set '{name}' has no download: give its path, as in data.path=my/files.")
        self._require("images", name)
        if name == "digits":
            return digits.read()
        if copy := self._local_copy(name, OFFICIAL[name].download(splits)):
            return copy
        return {split: OFFICIAL[name].read(self.root, split) for split in splits}

    def speech_folder(self, name: str, path: str | None) -> Path:
        self._require("audio", name)
        if path is None:
            speech.DOWNLOADS[name].ensure(self.root, self.download)
        elif not Path(path).is_dir():
            raise MissingDataError(f"{path} is not a folder.")
        return self.root / name if path is None else Path(path)

    def corrupted_set(
        self, name: str, path: str | None, download: Download, corruptions: list[str], per_corruption: int
    ) -> dict[str, Part]:
        self._require("images", name)
        if path is None and (copy := self._local_copy(name, download)):
            return copy
        place = self.root / download.entries[0] if path is None else Path(path).expanduser()
        if corrupted.is_laid_out(place):
            return {"test": corrupted.read(place, corruptions, per_corruption)}
        return readers.read(place, self.kind, purpose="shift")

    def _require(self, kind: str, name: str) -> None:
        if kind != self.kind.name:
            raise ConfigError(f"{name} holds {kind}, but the model takes {self.kind.name}.")

    def _local_copy(self, name: str, download: Download) -> dict[str, Part] | None:
        """ROOT/name in any readable format. Without one, the official files are there on return."""
        if not download.is_in(self.root) and (self.root / name).is_dir():
            return readers.read(self.root / name, self.kind, purpose="shift")
        download.ensure(self.root, self.download)
        return None
