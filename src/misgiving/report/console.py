"""The summary that a job prints."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from misgiving.report.headline import headline, not_applicable, warnings
from misgiving.report.study import Study, Variant


def _summary(variant: Variant) -> Table:
    columns = []
    for name in variant.names("corrupted") or ["test"]:
        columns += [(name, "tmr_static", "TMR", ".1%"), (name, "fmr_static", "FMR", ".1%")]
        columns.append((name, "failure_auroc", "failure AUROC", ".3f"))
    for name in variant.names("novel"):
        columns += [(name, "auroc", "AUROC", ".4f"), (name, "aupr", "AUPR", ".3f"), (name, "fpr80", "FPR80", ".3f")]
    caption = "TMR and FMR are the shares of errors and of correct answers above the paper's static threshold."
    table = Table("detector", box=box.SIMPLE_HEAD, caption=caption, pad_edge=False, collapse_padding=True)
    table.columns[0].no_wrap = True
    for index, (name, _, title, _) in enumerate(columns):
        table.add_column(Text(f"{name if index % 3 == 0 else ''}\n{title}"), justify="right", overflow="fold")
    for detector in variant.detectors:
        table.add_row(
            detector, *(variant.text(name, detector, m, style).split(":")[0] for name, m, _, style in columns)
        )
    return table


def print_summary(study: Study) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    for variant in study.variants:
        console.print(f"\n{variant.label}", style="bold")
        for heading, sentence in headline(variant):
            console.print(Text.assemble((f"{heading}. ", "bold"), sentence))
        if len(study.variants) == 1:
            console.print(_summary(variant))
    for note in not_applicable(study) if len(study.variants) == 1 else []:
        console.print(note, style="dim")
    for note in warnings(study):
        console.print(note, style="yellow")
