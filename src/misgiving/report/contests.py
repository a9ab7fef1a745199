"""The tasks on which a study's models and detectors compete, and how each came out."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np
import pandas as pd

from misgiving.metrics import paired
from misgiving.metrics.paired import Estimate
from misgiving.metrics.standings import Gap, Result, against_baselines, against_the_best
from misgiving.metrics.thresholds import wrong
from misgiving.report.variant import Variant
from misgiving.runs import Run

BASELINE = "msp"
Task = Literal["accuracy", "errors", "novel"]


@dataclass(frozen=True)
class Entry:
    """`to_best` is None for the best itself. `to_baseline` is in AUROC, against msp of the same model."""

    variant: Variant
    detector: str
    value: float
    to_best: Gap | None
    to_baseline: Gap | None

    @property
    def is_among_the_best(self) -> bool:
        return self.to_best is None or not self.to_best.is_likely


@dataclass(frozen=True)
class Contest:
    """A `task` on the set `name`, judged by a `metric` of metrics.csv. The `entries` come best first.

    The best one's figure rests on this many `cases`.
    """

    task: Task
    name: str
    title: str
    metric: str
    entries: list[Entry]
    cases: int

    @property
    def best(self) -> list[Entry]:
        """The leader, and all that tie with it."""
        return [entry for entry in self.entries if entry.is_among_the_best]

    @property
    def has_winner(self) -> bool:
        return all(entry.to_best is None or entry.to_best.is_real for entry in self.entries)

    @property
    def has_several_models(self) -> bool:
        return len({entry.variant for entry in self.entries}) > 1

    @property
    def metric_title(self) -> str:
        return {"accuracy": "accuracy", "augrc": "AUGRC"}.get(self.metric, "AUROC")

    def entry_of(self, detector: str) -> Entry | None:
        return next((entry for entry in self.entries if entry.detector == detector), None)

    def name_of(self, entry: Entry) -> str:
        """Without the settings that all entries share."""
        shared = set.intersection(*(set(variant.settings) for variant in {other.variant for other in self.entries}))
        model = reduce(lambda label, setting: label.replace(f" {setting}", "", 1), shared, entry.variant.label)
        if self.task == "accuracy":
            return model
        return f"{entry.detector} on {model}" if self.has_several_models else entry.detector


_TITLES = {"accuracy": "Accuracy on {}", "errors": "Finding errors on {}", "novel": "Finding novel inputs from {}"}


def contests_of(variants: list[Variant]) -> list[Contest]:
    """Models compete only where they were tested on the same inputs."""
    fields = defaultdict[tuple[Task, str, str, str], list[tuple[Variant, Run]]](list)
    for variant in variants:
        for run in variant.runs:
            for entry in run.record.sets:
                inputs = entry.name, entry.fingerprint, run.record.sets[0].fingerprint
                if entry.role == "novel":
                    fields["novel", *inputs].append((variant, run))
                elif entry.role in ("clean", "corrupted"):
                    fields["accuracy", *inputs].append((variant, run))
                    fields["errors", *inputs].append((variant, run))
    tables = {run: _tested_rows(run) for variant in variants for run in variant.runs}
    contests = []
    for key in sorted(fields, key=lambda key: list(_TITLES).index(key[0])):
        task, name, *_ = key
        title, members = _TITLES[task].format("the test set" if name == "test" else name), fields[key]
        if sum(other[:2] == key[:2] for other in fields) > 1:
            title += f" ({_what_sets_apart(members)})"
        contests += _contest(task, name, title, [(v, run, tables[run]) for v, run in members])
    return contests


def _tested_rows(run: Run) -> dict[str, pd.DataFrame]:
    names = [entry.name for entry in run.record.sets if entry.role in ("clean", "corrupted", "novel")]
    return dict(iter(run.scores_of(names, ["set", "label", "prediction", *run.record.detectors]).groupby("set")))


def _what_sets_apart(members: list[tuple[Variant, Run]]) -> str:
    shared = set.intersection(*(set(variant.settings) for variant, _ in members))
    return " ".join(sorted(setting for setting in shared if setting.startswith(("data", "shift")))) or ", ".join(
        dict.fromkeys(variant.label for variant, _ in members)
    )


def _rankings(
    task: Task, name: str, run: Run, tables: dict[str, pd.DataFrame]
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each detector with its scores, and which inputs are the anomalies."""
    table = pd.concat([tables["test"], tables[name]]) if task == "novel" else tables[name]
    positive = np.arange(len(table)) >= len(tables["test"]) if task == "novel" else wrong(table)
    return ((d, table[d].to_numpy(), positive) for d in run.record.detectors if "_without_" not in d)


def _contest(
    task: Task, name: str, title: str, members: list[tuple[Variant, Run, dict[str, pd.DataFrame]]]
) -> list[Contest]:
    several = len({variant for variant, _, _ in members}) > 1
    # Between models, AUROC would reward the one that makes many errors that are easy to find.
    metric = {"accuracy": "accuracy", "novel": "auroc"}.get(task, "augrc" if several else "failure_auroc")
    figures, areas = (defaultdict[tuple[Variant, str], dict[int, Estimate]](dict) for _ in range(2))
    for variant, run, tables in members:
        seed = run.config["seed"]
        if task == "accuracy":
            figures[variant, "model"][seed] = paired.share(~wrong(tables[name]))
            continue
        for detector, scores, positive in _rankings(task, name, run, tables):
            if 0 < positive.sum() < len(positive):
                areas[variant, detector][seed] = paired.auroc(scores, positive)
            if metric == "augrc":
                figures[variant, detector][seed] = paired.augrc(scores, positive)
    results, in_auroc = ({key: Result(found) for key, found in table.items()} for table in (figures or areas, areas))
    if len(results) < 2:
        return []
    ranked = sorted(results, key=lambda key: results[key].mean.value * (1 if metric == "augrc" else -1))
    to_best: list[Gap | None] = [None, *against_the_best([results[key] for key in ranked])]
    rivals = [key for key in in_auroc if key[1] != BASELINE]
    gaps = against_baselines([(in_auroc[key], in_auroc[key[0], BASELINE]) for key in rivals])
    to_baseline = dict(zip(rivals, gaps, strict=True))
    entries = [
        Entry(*key, results[key].mean.value, gap, to_baseline.get(key))
        for key, gap in zip(ranked, to_best, strict=True)
    ]
    return [Contest(task, name, title, metric, entries, results[ranked[0]].mean.cases)]
