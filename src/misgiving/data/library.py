"""Finds a named data set: at a path, in its official layout, as a local copy, or by download, in that order."""

import os
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from misgiving.data import readers
from misgiving.data.chunks import Part
from misgiving.data.download import Download
from misgiving.data.readers import corrupted, digits
from misgiving.data.readers.official import OFFICIAL
from misgiving.errors import ConfigError


@dataclass(frozen=True)
class Library:
    """The data root, and whether downloads into it are allowed."""

    root: Path
    download: bool

    @classmethod
    def at(cls, root: str | None, download: bool) -> "Library":
        return cls(
            Path(root or os.environ.get("MISGIVING_DATA") or user_cache_path("misgiving")).expanduser(), download
        )

    def data_set(self, name: str, path: str | None, splits: tuple[str, ...]) -> dict[str, Part]:
        """`splits` are those that the caller needs of an official data set."""
        if path is not None:
            return readers.read(Path(str(path)))
        if name == "digits":
            return digits.read()
        if name not in OFFICIAL:
            raise ConfigError(f"The data set '{name}' has no download: give its path, as in data.path=my/images.")
        download = OFFICIAL[name].download(splits)
        if copy := self._local_copy(name, download):
            return copy
        return {split: OFFICIAL[name].read(self.root, split) for split in splits}

    def corrupted_set(
        self, name: str, path: str | None, download: Download, corruptions: list[str], per_corruption: int
    ) -> dict[str, Part]:
        if path is None and (copy := self._local_copy(name, download)):
            return copy
        place = self.root / download.entries[0] if path is None else Path(str(path)).expanduser()
        if corrupted.is_laid_out(place):
            return {"test": corrupted.read(place, corruptions, per_corruption)}
        return readers.read(place)

    def _local_copy(self, name: str, download: Download) -> dict[str, Part] | None:
        """ROOT/name in any readable format. Without one, the official files are there on return."""
        if not download.is_in(self.root) and (self.root / name).is_dir():
            return readers.read(self.root / name)
        download.ensure(self.root, self.download)
        return None
