"""The summary that a job prints."""

from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from misgiving.report.headline import headline, not_applicable, warnings
from misgiving.report.study import Study, Variant

_NAMES_WIDTH, _SET_WIDTH = 26, 26  # characters
_CAPTION = "TMR and FMR are the shares of errors and of correct answers above the paper's static threshold."
_OF_ERRORS = (("tmr_static", "TMR", ".1%"), ("fmr_static", "FMR", ".1%"), ("failure_auroc", "AUROC", ".3f"))
_OF_NOVELTY = (("auroc", "AUROC", ".4f"), ("aupr", "AUPR", ".3f"), ("fpr80", "FPR80", ".3f"))


def _summaries(variant: Variant, width: int) -> Iterator[Table]:
    """As many sets side by side as fit, so that no number is broken across lines."""
    sets = [(name, _OF_ERRORS) for name in variant.names("corrupted") or ["test"]]
    sets += [(name, _OF_NOVELTY) for name in variant.names("novel")]
    at_once = max(1, (width - _NAMES_WIDTH) // _SET_WIDTH)
    for start in range(0, len(sets), at_once):
        table = Table("detector", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        columns = [(name, *measure) for name, measures in sets[start : start + at_once] for measure in measures]
        table.columns[0].no_wrap = True
        for index, (name, _, title, _) in enumerate(columns):
            table.add_column(Text(f"{name if index % 3 == 0 else ''}\n{title}"), justify="right", overflow="fold")
        for detector in variant.detectors:
            cells = (variant.text(name, detector, metric, style).split(":")[0] for name, metric, _, style in columns)
            table.add_row(detector, *cells)
        yield table


def print_summary(study: Study) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    for variant in study.variants:
        console.print(f"\n{variant.label}", style="bold")
        for heading, sentence in headline(variant):
            console.print(Text.assemble((f"{heading}. ", "bold"), sentence))
        if len(study.variants) == 1:
            console.print(*_summaries(variant, console.width), _CAPTION)
    for note in not_applicable(study) if len(study.variants) == 1 else []:
        console.print(note, style="dim")
    for note in warnings(study):
        console.print(note, style="yellow")
