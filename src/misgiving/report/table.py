"""A table as text, which HTML, LaTeX, CSV, Markdown and W&B all show."""

from dataclasses import dataclass

PERCENT, SCORE, COUNT = ".1%", ".3g", ",.0f"


@dataclass(frozen=True)
class Table:
    """The first `labels` columns hold names, the others numbers. `bold` are the rows and columns of the best."""

    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1
    bold: frozenset[tuple[int, int]] = frozenset()
