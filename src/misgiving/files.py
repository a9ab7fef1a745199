"""Writing so that a file or a folder is either whole or absent."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a path of the same name to write a file or a folder to. It replaces `path` if the block succeeds."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".partial-", dir=path.parent))
    written, replaced = staging / path.name, staging / f"{path.name}.old"
    try:
        yield written
        if written.is_dir() and path.is_dir():
            path.rename(replaced)  # a folder cannot be renamed over one that holds files
        written.replace(path)
    finally:
        if replaced.exists() and not path.exists():
            replaced.rename(path)
        shutil.rmtree(staging)
