"""The tables of `sweep=real_world`: the monitor against its peers, row by row."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from misgiving.decisions.assessment import SCORES
from misgiving.metrics.measurement import BAYESIAN_DETECTORS
from misgiving.metrics.paired import Difference, auroc, over_inputs, over_seeds
from misgiving.metrics.ranking import Ranking
from misgiving.metrics.standings import LEVEL, holm
from misgiving.metrics.thresholds import wrong
from misgiving.report.console import print_lines, print_next, shown_path
from misgiving.report.html import template
from misgiving.report.table import Table
from misgiving.report.table_files import markdown, write_tables
from misgiving.runs import CALIBRATION, REPORT, Run
from misgiving.utils.console import listing
from misgiving.utils.files import atomic

TABLES, AREAS = "benchmark.md", "benchmark.csv"
_SHARES = (
    ("positive", "verdict == 'reject'"),
    ("positive", "verdict == 'accept'"),
    ("~positive", "verdict == 'reject'"),
    ("~positive", "verdict == 'flag'"),
)


@dataclass(frozen=True)
class Task:
    """One ranking problem of a row. Each split has a table of scores, with a column `positive`."""

    name: str
    final: bool
    near: bool
    runs: list[Run]
    splits: list[pd.DataFrame]
    detectors: list[str]

    @cached_property
    def areas(self) -> pd.DataFrame:
        """AUROC by split and detector."""
        return pd.DataFrame(
            {
                name: [
                    Ranking.of(table[name].to_numpy(), table["positive"].to_numpy()).auroc()[0] for table in self.splits
                ]
                for name in self.detectors
            }
        )

    @property
    def peers(self) -> list[str]:
        return [name for name in self.detectors if not name.startswith(SCORES) and name not in BAYESIAN_DETECTORS]

    @property
    def title(self) -> str:
        return f"{self.name} (final)" if self.final else self.name

    def area(self, detector: str) -> str:
        return f"{self.areas[detector].mean():.4f}" if detector in self.detectors else "–"

    @property
    def best_peer(self) -> str:
        return self.areas[self.peers].mean().idxmax()

    def gap(self, ours: str, peer: str) -> Difference:
        if len(self.splits) > 1:
            return over_seeds(self.areas[ours].to_numpy(), self.areas[peer].to_numpy())
        (table,) = self.splits
        return over_inputs(*(auroc(table[name].to_numpy(), table["positive"].to_numpy()) for name in (ours, peer)))

    def lead(self, ours: str, peer: str) -> str:
        if ours not in self.detectors:
            return "–"
        gap = self.gap(ours, peer)
        return f"{gap.value:+.3f} [{gap.low:+.3f}, {gap.high:+.3f}]"

    def accepted_by(self, peer: str) -> list[str]:
        """Of the anomalies and of the others, where the peer accepts as much validation data as the monitor does."""
        accepted = []
        for run, table in zip(self.runs, self.splits, strict=True):
            val = run.scores_of(["val"], [peer, "verdict"], CALIBRATION)
            accepted.append(table[peer] <= val[peer].quantile((val["verdict"] == "accept").mean()))
        shares = pd.concat(accepted).groupby(np.concatenate([table["positive"] for table in self.splits])).mean()
        return [f"{shares[positive]:.1%}" for positive in (True, False)]

    def share(self, hits: str, among: str | None = None) -> str:
        """Over all splits together, with the count that it is a share of."""
        rows = pd.concat([table[["verdict", "positive"]] for table in self.splits], ignore_index=True)
        rows = rows if among is None else rows.query(among)
        return f"{rows.eval(hits).mean():.1%} of {len(rows):,}" if len(rows) else "–"


def _rows(runs: list[Run]) -> dict[Run, str]:
    """Where a row was run with several models, each is a row of its own."""
    pairs = {run: (run.config["benchmark"]["row"], run.config["model"]["name"]) for run in runs}
    models = Counter(row for row, _ in set(pairs.values()))
    return {run: f"{row} ({model})" if models[row] > 1 else row for run, (row, model) in pairs.items()}


def _tasks(runs: list[Run]) -> tuple[list[Task], list[Task]]:
    """Those of novel inputs, and those of errors. A row's shifted sets are pooled."""
    found = defaultdict[tuple[str, str], list[tuple[Run, pd.DataFrame, bool]]](list)
    for run, row in _rows(runs).items():
        scores = run.scores
        for entry in (entry for entry in run.record.sets if entry.role == "novel"):
            table = scores[scores["set"].isin(["test", entry.name])]
            table = table.assign(positive=(table["set"] == entry.name).to_numpy(bool))
            found["novel", f"{row}: {entry.name}"].append((run, table, entry.distance == "near"))
        for role, title in (("clean", "clean"), ("corrupted", "shifted")):
            table = scores[scores["set"].isin([entry.name for entry in run.record.sets if entry.role == role])]
            if 0 < wrong(table).sum() < len(table):
                found["errors", f"{row}: {title}"].append((run, table.assign(positive=wrong(table)), False))
    tasks = defaultdict[str, list[Task]](list)
    for (kind, name), splits in found.items():
        (first, _, near), runs, tables = splits[0], [run for run, _, _ in splits], [table for _, table, _ in splits]
        shared = [d for d in first.record.detectors if all(d in run.record.detectors for run in runs)]
        tasks[kind].append(Task(name, first.config["benchmark"]["final"], near, runs, tables, shared))
    return tasks["novel"], tasks["errors"]


def _novel_inputs(tasks: list[Task]) -> Iterator[Table]:
    best = [task.best_peer for task in tasks]
    header = [
        "Row",
        "Best peer",
        "Splits",
        "Its AUROC",
        "msp",
        "novelty",
        "Lead of novelty",
        "content",
        "Lead of content",
    ]
    rows = [
        [task.title, peer, str(len(task.splits)), *map(task.area, (peer, "msp", "novelty")), task.lead("novelty", peer)]
        + ([task.area("content"), task.lead("content", peer)] if task.near else ["–", "–"])
        for task, peer in zip(tasks, best, strict=True)
    ]
    errors = 1 - pd.DataFrame([task.areas.mean() for task in tasks]).mean(skipna=False).dropna()
    overall = errors[[name for name in tasks[0].peers if name in errors]].idxmin()
    caption = (
        f"AUROC, with novel inputs as the positive class. Over all rows, 1 − AUROC is {errors['novelty']:.4f} for "
        f"novelty, and {errors[overall]:.4f} for {overall}, the best of the peers that apply to all."
    )
    yield Table("Novel inputs", caption, header, rows, 2)
    rows = [
        [task.title, *(task.share(hits, among) for among, hits in _SHARES), *task.accepted_by(task.best_peer)]
        for task in tasks
    ]
    header = ["Row", "Novel, rejected", "Novel, accepted", "Clean, rejected", "Clean, flagged"]
    header += ["Best peer: novel, accepted", "Clean, accepted"]
    caption = (
        "Counts are summed over the splits. The peer's threshold accepts as much of the validation data as the monitor "
        "does."
    )
    yield Table("Verdicts at the shipped thresholds", caption, header, rows)


def _errors(tasks: list[Task]) -> Iterator[Table]:
    rows = [
        [
            task.title,
            str(len(task.splits)),
            task.share("~positive"),
            *map(task.area, ("msp", "risk")),
            task.lead("risk", "msp"),
            task.share("verdict == 'accept'"),
            task.share("positive", among="verdict == 'accept'"),
        ]
        for task in tasks
    ]
    header = ["Row", "Splits", "Accuracy", "msp", "risk", "Lead of risk", "Accepted", "Wrong among those"]
    yield Table("Errors", "Failure AUROC, with errors as the positive class, and the shipped verdicts.", header, rows)


def _ablation(score: str, tasks: list[Task]) -> Iterator[Table]:
    prefix = f"{score}_without_"
    if names := list(dict.fromkeys(name for task in tasks for name in task.detectors if name.startswith(prefix))):
        changes = [task.areas.sub(task.areas[score], axis=0).mean().reindex(names) for task in tasks]
        rows = [
            [task.title, *("–" if np.isnan(value) else f"{value:+.3f}" for value in change)]
            for task, change in zip(tasks, changes, strict=True)
        ]
        header = ["Row", *(name.removeprefix(prefix) for name in names)]
        yield Table(f"{score} without each cue", "The change in its AUROC.", header, rows)


def _outcome(ours: str, rival: str, tasks: list[Task]) -> str:
    gaps = [task.gap(ours, "msp" if rival == "msp" else task.best_peer) for task in tasks]
    signs = [np.sign(gap.value) * (p < LEVEL) for gap, p in zip(gaps, holm([gap.p for gap in gaps]), strict=True)]
    lost = [task.title for task, sign in zip(tasks, signs, strict=True) if sign < 0]
    return (
        f"{ours} beats {rival} in {signs.count(1)} of {len(tasks)} rows, ties in {signs.count(0)} and loses in "
        f"{len(lost)}{f' ({listing(lost)})' * bool(lost)}."
    )


def write_benchmark(runs: list[Run], folder: Path, failed: Mapping[Path, str]) -> None:
    """Prints the outcome, and writes the tables, with every AUROC as CSV."""
    novel, errors = _tasks(runs)
    tables = [*(_novel_inputs(novel) if novel else []), *_errors(errors)]
    tables += [*_ablation("novelty", novel), *_ablation("risk", errors)]
    text = "\n\n".join(f"## {table.title}\n\n{table.caption}\n\n{markdown(table)}" for table in tables)
    kinds = ("Novel inputs", "novelty", "the best peer", novel), ("Errors", "risk", "msp", errors)
    lines = [(heading, _outcome(ours, rival, tasks)) for heading, ours, rival, tasks in kinds if tasks]
    page = template("benchmark.html.j2").render(lines=lines, tables=tables, failed=failed)
    write_tables(tables, folder)
    areas = {(kind, task.name): task.areas for kind, tasks in (("novel", novel), ("errors", errors)) for task in tasks}
    files = {REPORT: page, TABLES: text + "\n"}
    if areas:
        files[AREAS] = pd.concat(areas, names=["task", "row", "split"]).to_csv()
    for name, content in files.items():
        with atomic(folder / name) as path:
            path.write_text(content, "utf-8")
    print_lines("The benchmark", lines)
    print_next(
        f"Comparison: {shown_path(folder / REPORT)}", "To read the tables here", ["cat", shown_path(folder / TABLES)]
    )
