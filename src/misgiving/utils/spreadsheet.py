"""Keeps users' text from being run as a formula when a CSV file is opened."""

import re

_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def as_text_cell(text: str) -> str:
    risky = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if risky and not _NUMBER.fullmatch(text) else text
