"""Names of files, classes and channels."""

import os
import re

_DIGITS = re.compile(r"([0-9]+)")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts frame2 before frame10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(_DIGITS.split(name.casefold()))], name


def as_text(name: str) -> str:
    """A file name that can be written to UTF-8, whatever bytes it holds."""
    return os.fsencode(name).decode(errors="backslashreplace")
