"""Messages and progress, on standard error so that results can be piped."""

import sys
from collections.abc import Iterable, Iterator
from threading import Event
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")

_silent = Event()


def silence() -> None:
    """For processes whose messages would only repeat another's."""
    _silent.set()


def say(message: str) -> None:
    if not _silent.is_set():
        tqdm.write(message, file=sys.stderr)


def progress(items: Iterable[T], description: str) -> Iterator[T]:
    """A bar that appears only if the step takes more than two seconds."""
    pause = 0.5 if sys.stderr.isatty() else 10  # a log file keeps every update
    yield from tqdm(
        items, description, leave=False, delay=2, mininterval=pause, unit=" batches", disable=_silent.is_set()
    )
