"""What all figures share."""

import logging
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from misgiving.utils.files import atomic

# Okabe and Ito's palette, which colour-blind readers can tell apart. Lines also differ in dashes or markers.
BLUE, ORANGE, GREEN, VERMILION, PURPLE, BLACK = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#000000"
LINES: list[dict[str, Any]] = [
    {"color": colour, "linestyle": dashes}
    for colour, dashes in zip(
        (BLUE, ORANGE, GREEN, PURPLE, BLACK, VERMILION), ("-", "--", "-.", "-", ":", "--"), strict=True
    )
]

_LINE_LENGTH = 36


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    caption: str
    figure: Figure

    def save(self, folder: Path) -> Path:
        """Write a PNG and a PDF; returns the PNG."""
        logging.getLogger("fontTools").setLevel(logging.WARNING)  # Hydra would show each step of embedding a font
        png = folder / f"{self.name}.png"
        # TrueType, since publishers refuse the Type 3 fonts that matplotlib embeds by default.
        with (
            rc_context({"pdf.fonttype": 42}),
            warnings.catch_warnings(),
            atomic(png) as picture,
            atomic(png.with_suffix(".pdf")) as drawing,
        ):
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.figure.savefig(picture, format="png", dpi=110)
            self.figure.set_layout_engine("none")  # laying out is half the work, and is done
            self.figure.savefig(drawing, format="pdf")
        return png


def literal(text: str, lines: int = 2) -> str:
    """A name that matplotlib will not read as mathematics, and that leaves room for the plot."""
    return textwrap.fill(text, _LINE_LENGTH, max_lines=lines, placeholder="…").replace("$", r"\$")


def panels(titles: list[str], columns: int = 4, width: float = 3.2, height: float = 2.9) -> tuple[Figure, list[Axes]]:
    columns = min(columns, len(titles))
    rows = -(-len(titles) // columns)
    figure = Figure((max(4.5, width * columns), height * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(len(titles))]
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(literal(title, lines=4), fontsize=10)
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8)
    return figure, axes


def legend_below(figure: Figure, axes: Sequence[Axes]) -> None:
    """One for all panels, where it cannot hide any data. It has as many columns as fit."""
    entries = {label: line for panel in axes for line, label in zip(*panel.get_legend_handles_labels(), strict=True)}
    longest = max((len(line) for label in entries for line in label.splitlines()), default=0)
    columns = max(1, min(len(entries), int(figure.get_figwidth() / (0.75 + 0.07 * longest))))
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    figure.set_figheight(figure.get_figheight() + 0.22 * -(-len(entries) // columns))


def logarithmic(panel: Axes) -> None:
    """A logarithmic y axis with plain labels, and without the minor ticks that make matplotlib slow."""
    if panel.dataLim.y1 > 0:
        panel.set_yscale("log")
        low, high = panel.get_ylim()
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,), numticks=8))
        panel.yaxis.set_major_formatter("{x:g}")
        panel.minorticks_off()
