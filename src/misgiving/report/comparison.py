"""Chooses the report that suits a set of runs."""

from collections.abc import Mapping
from pathlib import Path

from misgiving.report.benchmark import write_benchmark
from misgiving.report.console import print_summary
from misgiving.report.html import write_report
from misgiving.report.study import Study
from misgiving.runs import Run


def compare(runs: list[Run], folder: Path, failed: Mapping[Path, str]) -> None:
    """Writes the report, and prints its summary."""
    if (
        all(run.config["benchmark"]["row"] and run.config["scores_only"] for run in runs)
        and folder.resolve() != runs[0].folder.resolve()
    ):
        write_benchmark(runs, folder, failed)
        return
    write_report(study := Study(runs), folder, failed)
    print_summary(study, folder)
