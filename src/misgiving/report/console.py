"""The summary that a job or a sweep prints: about 20 lines of 80 columns, and then the command to try next."""

import shlex
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from misgiving.report.contests import BASELINE, Contest
from misgiving.report.headline import Line, of_the_contests, of_the_monitor, shipped_score, warnings
from misgiving.report.standings import style_of
from misgiving.report.study import Study
from misgiving.runs import BUNDLE, REPORT

_WIDTH, _TASK_WIDTH = 80, 28
_MOST_TASKS, _MOST_NOTES = 5, 3


def _wrapped(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    kept_together = (
        printable.replace(" ± ", "\xa0±\xa0").replace("(p = ", "(p\xa0=\xa0").replace("(p < ", "(p\xa0<\xa0")
    )
    return textwrap.fill(kept_together, _WIDTH, subsequent_indent="  ", break_on_hyphens=False).replace("\xa0", " ")


def shown_path(path: Path) -> str:
    return str(path.resolve().relative_to(Path.cwd()) if path.resolve().is_relative_to(Path.cwd()) else path)


def print_lines(title: str, lines: Iterable[Line]) -> None:
    print("", _wrapped(title), *(_wrapped(f"{heading}: {sentence}") for heading, sentence in lines), sep="\n")


def print_next(places: str, purpose: str, command: Sequence[str]) -> None:
    print(f"\n{places}\n{purpose}:\n  {shlex.join(command)}", flush=True)


def _row(task: str, figures: Iterable[str], best: str = "") -> str:
    name = f"{task[: _TASK_WIDTH - 1]}…" if len(task) > _TASK_WIDTH else task
    return f"{name:<{_TASK_WIDTH}}{''.join(f'{figure:>8}' for figure in figures)}  {best}"[:_WIDTH].rstrip()


def _contest_row(contest: Contest) -> str:
    entries = contest.entry_of(shipped_score(contest)), contest.entry_of(BASELINE), contest.entries[0]
    figures = ["–" if entry is None else format(entry.value, style_of("auroc")) for entry in entries]
    task = contest.title.removeprefix("Finding ").replace("inputs from ", "")
    return _row(task, figures, contest.entries[0].detector + " (tie)" * (not contest.has_winner))


def _print_tasks(study: Study) -> None:
    if len(study.variants) > 1:
        print_lines(study.title, of_the_contests(study)[-_MOST_TASKS:])
    else:
        print_lines(study.title, of_the_monitor(study.variants[0]))
        if study.contests:
            rows = map(_contest_row, study.contests[-_MOST_TASKS:])
            print("", _row("AUROC for finding", ["monitor", BASELINE, "best"]), *rows, sep="\n")
    if (more := len(study.contests) - _MOST_TASKS) > 0:
        print(f"The report has {more} more of these tasks.")


def print_summary(study: Study, folder: Path, briefly: bool = False) -> None:
    """`folder` holds the study's report. A sweep's jobs are told of `briefly`, since its own summary follows."""
    report, first = shown_path(folder / REPORT), study.runs[0]
    if briefly:
        print_lines(study.title, of_the_monitor(study.variants[0])[:2])
        print(f"Report: {report}", flush=True)
        return
    _print_tasks(study)
    notes = warnings(study)
    for note in notes[:_MOST_NOTES]:
        print(_wrapped(f"Note: {note}"))
    if len(notes) > _MOST_NOTES:
        print(f"The report has {len(notes) - _MOST_NOTES} more notes.")
    if folder.resolve() != first.folder.resolve():
        best = study.contests[-1].entries[0].variant.runs[0] if study.contests else first
        print_next(f"Comparison: {report}", *_next_for(best.folder, "the last task's best model"))
    else:
        print_next(f"Report: {report}", *_next_for(folder, "this model"))


def _next_for(run: Path, model: str) -> tuple[str, list[str]]:
    if not (run / BUNDLE).exists():
        return f"To write the report of {model}", ["misgiving", "report", shown_path(run)]
    return f"To judge your own inputs with {model}", ["misgiving", "score", shown_path(run), "FILES"]
