"""tables/: each table as LaTeX, CSV and Markdown, with users' names as plain text in all three."""

import csv
import io
import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from misgiving.report.table import Table
from misgiving.runs import TABLES
from misgiving.utils.files import atomic
from misgiving.utils.spreadsheet import as_text_cell

_ROWS_ON_A_PAGE = 45
_LONGEST_NAME, _HEADER_WIDTH = 80, 16
_FITTED = (
    r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\noindent\usebox0\par"
)
_SYMBOLS = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "[": "{[}",  # after the end of a row, these two would be read as its options
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "–": "--",
    "†": r"\rlap{\dag}",
    "σ": r"$\sigma$",
    "ß": r"\ss{}",
    "æ": r"\ae{}",
    "ø": r"\o{}",
    "ł": r"\l{}",
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def _latex_character(character: str) -> str:
    if character in _SYMBOLS or (character.isascii() and character.isprintable()):
        return _SYMBOLS.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"U+{ord(character):04X}"  # pdflatex would stop at it


def as_latex(text: str) -> str:
    return "".join(map(_latex_character, unicodedata.normalize("NFC", " ".join(text.split()))))


def as_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", " ".join(text.split()))


def _cells(table: Table, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    return [
        [bold % escape(cell) if (row, column) in table.bold else escape(cell) for column, cell in enumerate(cells)]
        for row, cells in enumerate(table.rows)
    ]


def latex(table: Table) -> str:
    """For \\input, with the package booktabs. With graphicx too, a wide table is scaled to fit. A long one is cut."""
    rows = [" & ".join(cells) + r" \\" for cells in _cells(table, as_latex, r"\textbf{%s}")]
    sides = ("l" * table.labels).ljust(len(table.header), "r")
    lines = [
        r"\\".join(map(as_latex, textwrap.wrap(title, _HEADER_WIDTH, break_long_words=False))) for title in table.header
    ]
    header = " & ".join(rf"\shortstack[{side}]{{{title}}}" for side, title in zip(sides, lines, strict=True))
    opening = [rf"\sbox0{{\begin{{tabular}}{{{sides}}}", r"\toprule", rf"{header} \\", r"\midrule"]
    parts = [
        "\n".join([*opening, *rows[start : start + _ROWS_ON_A_PAGE], r"\bottomrule", r"\end{tabular}}%", _FITTED])
        for start in range(0, len(rows), _ROWS_ON_A_PAGE)
    ]
    return f"% \\caption{{{as_latex(_described(table))}}}\n" + "\n\n".join(parts) + "\n"


def _described(table: Table) -> str:
    return f"{table.title}{'.' * (not table.title.endswith('?'))} {table.caption}"


def markdown(table: Table) -> str:
    rule = [":--" if index < table.labels else "--:" for index in range(len(table.header))]
    lines = [list(map(as_markdown, table.header)), rule, *_cells(table, as_markdown, "**%s**")]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _csv(table: Table) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(as_text_cell, row) for row in (table.header, *table.rows))
    return text.getvalue()


def write_tables(tables: Iterable[Table], folder: Path) -> None:
    """The files are named after the tables' titles."""
    used = Counter[str]()
    for table in tables:
        name = re.sub("[^a-z0-9]+", "_", table.title.lower())[:_LONGEST_NAME].strip("_")
        used[name] += 1
        name += f"-{used[name]}" * (used[name] > 1)
        page = f"{as_markdown(_described(table))}\n\n{markdown(table)}\n"
        for suffix, content in {"tex": latex(table), "csv": _csv(table), "md": page}.items():
            with atomic(folder / TABLES / f"{name}.{suffix}") as path:
                path.write_text(content, "utf-8")
