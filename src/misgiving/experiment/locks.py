"""Keeps two jobs out of one folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from misgiving.experiment import processes
from misgiving.utils.console import say
from misgiving.utils.files import remove_partial


@contextmanager
def owning(folder: Path) -> Iterator[None]:
    """Waits for any other job in `folder`, and clears what a killed one left. The lock dies with its process."""
    with ExitStack() as stack:
        if processes.is_first():
            folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(folder / ".lock")
            try:
                stack.enter_context(lock.acquire(blocking=False))
            except Timeout:
                say(f"Waiting for another job in {folder}")
                stack.enter_context(lock)
            remove_partial(folder)
        yield
