"""The cells of a CSV file. Users' text must not be run as a formula when the file is opened."""

import re

import numpy as np

_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def as_text_cell(text: str) -> str:
    risky = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if risky and not _NUMBER.fullmatch(text) else text


def cells_of(values: np.ndarray) -> list[str]:
    match values.dtype.kind:
        case "f":
            return ["" if value != value else repr(value) for value in values.tolist()]
        case "b":
            return ["true" if value else "false" for value in values]
        case "i":
            return ["" if value < 0 else str(value) for value in values.tolist()]
    return [as_text_cell(text) for text in values.tolist()]
