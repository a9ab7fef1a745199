"""Names of files, columns and splits."""

import os
import re

SPLIT_NAMES = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val"}
SPLIT_NAMES |= {"test": "test", "testing": "test", "t10k": "test", "dev": "val"}
_WORDS = re.compile(r"t10k|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_DIGITS = re.compile(r"([0-9]+)")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts frame2 before frame10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(_DIGITS.split(name.casefold()))], name


def as_text(name: str) -> str:
    """A file name that can be written to UTF-8, whatever bytes it holds."""
    return os.fsencode(name).decode(errors="backslashreplace")


def column_key(title: str) -> str:
    """`Patient ID` is `patient_id`."""
    return re.sub(r"[\W_]+", "_", title.casefold()).strip("_")


def split_words(name: str) -> tuple[str | None, tuple[str, ...]]:
    """The split that the name of a file or a folder holds, as `training_set` does, and its other words."""
    words = [word.lower() for word in _WORDS.findall(name)]
    words = [word[:-3] if word.endswith("set") and word[:-3] in SPLIT_NAMES else word for word in words]
    split = next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None)
    return split, tuple(word for word in words if word not in SPLIT_NAMES)
