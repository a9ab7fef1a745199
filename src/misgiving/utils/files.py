"""Writing so that a file or a folder is either whole or absent."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from misgiving.errors import WriteError

PARTIAL = ".partial-"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a path to write a file or a folder to. It replaces `path` if the block succeeds."""
    target = path.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=target.parent) as staging:
            written = Path(staging) / f"{target.name}.part"  # what a kill leaves must not pass for a result
            yield written
            _put_in_place(written, target)
    except BrokenPipeError, WriteError:
        raise
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror or error}. Nothing earlier was changed.") from error


def _put_in_place(written: Path, target: Path) -> None:
    for file in written.iterdir() if written.is_dir() else [written]:
        with file.open("r+b") as opened:
            os.fsync(opened.fileno())  # or a power cut could leave the new name with no content
    replaced = written.with_name(f"{written.name}.old")
    if written.is_dir() and target.is_dir():
        target.rename(replaced)  # a folder cannot be renamed over one that holds files
    try:
        written.replace(target)
    finally:
        if replaced.exists() and not target.exists():
            replaced.rename(target)


def remove_partial(folder: Path, prefix: str = PARTIAL) -> None:
    """Delete what a killed writer left in `folder`. The caller holds that folder's lock."""
    for leftover in folder.glob(f"{prefix}*"):
        with suppress(OSError):
            shutil.rmtree(leftover)
