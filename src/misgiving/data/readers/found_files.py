"""The files under a path, and the account of those that no reader takes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from misgiving.data.readers import folder, tables
from misgiving.data.readers.layout import ids_of
from misgiving.data.settings import DataSettings
from misgiving.errors import DataError

if TYPE_CHECKING:
    from misgiving.inputs import InputKind

Purpose = Literal["training", "shift", "scoring"]

_NO_USE = "a table that says nothing of these inputs"


@dataclass
class Listing:
    """The files at `path`. Readers `take` those that they use, so that all others can be accounted for."""

    path: Path
    settings: DataSettings
    purpose: Purpose
    files: list[Path]
    skipped: dict[Path, str]
    left_out: dict[str, str] = field(default_factory=dict)
    _taken: set[Path] = field(default_factory=set)

    @property
    def labelled(self) -> bool:
        return self.purpose != "scoring"

    def take(self, files: list[Path]) -> list[Path]:
        self._taken.update(files)
        return files

    def usable_tables[T](
        self, read: Callable[[Path], T | None], suffixes: Sequence[str] = tables.SUFFIXES
    ) -> Iterator[tuple[Path, T]]:
        """Those that `read` can use. In scoring, a broken one among other files does not stop them."""
        for file in folder.only(suffixes, self.files):
            self.skipped.setdefault(file, _NO_USE)
            try:
                if (found := read(file)) is not None:
                    yield file, found
            except DataError as error:
                if self.labelled or self.path.is_file():
                    raise
                self.skipped[file] = str(error).rstrip(".")

    def account(self, kind: type[InputKind]) -> dict[str, str]:
        causes = {file: f"not a format that we read as {kind.name}" for file in self.files if file not in self._taken}
        causes |= {file: cause for file, cause in self.skipped.items() if file not in self._taken}
        return dict(zip(ids_of(self.path, list(causes)), causes.values(), strict=True)) | self.left_out
