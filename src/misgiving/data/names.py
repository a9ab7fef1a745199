"""Names of files, classes and channels."""

import os
import re
from collections.abc import Sequence
from pathlib import PurePath

_DIGITS = re.compile(r"([0-9]+)")
_SPEAKER = re.compile(r"(\w+)_nohash_\d+|\d_([a-z]+)_\d+", re.IGNORECASE)
_MOST_LISTED = 30


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts frame2 before frame10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(_DIGITS.split(name.casefold()))], name


def as_text(name: str) -> str:
    """A file name that can be written to UTF-8, whatever bytes it holds."""
    return os.fsencode(name).decode(errors="backslashreplace")


def speaker_in(name: str) -> str:
    """From a file name in the style of Speech Commands or FSDD; otherwise ""."""
    named = _SPEAKER.fullmatch(PurePath(name).stem)
    return (named[1] or named[2]) if named else ""


def listing(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")
