"""Messages and progress, on standard error so that results can be piped."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from threading import Event

from tqdm import tqdm

_MOST_LISTED = 30
_silent = Event()


def silence() -> None:
    """For processes whose messages would only repeat another's."""
    _silent.set()


def say(message: str) -> None:
    if not _silent.is_set():
        tqdm.write(message, file=sys.stderr)


def listing(names: Sequence[str], most: int = _MOST_LISTED) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def progress[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """A bar that appears only if the step takes more than two seconds."""
    pause = 0.5 if sys.stderr.isatty() else 10  # a log file keeps every update
    yield from tqdm(
        items, description, total, leave=False, delay=2, mininterval=pause, unit=" batches", disable=_silent.is_set()
    )
