"""The runs that differ only in their seed, shifts and detectors, as one table of metrics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from misgiving.runs import Run
from misgiving.runs.record import SetRecord


@dataclass(eq=False)
class Variant:
    """`settings` are the overrides that set it apart from the study's other variants."""

    label: str
    settings: list[str]
    runs: list[Run]

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """One row for each seed, set, detector and metric. Jobs that share a model repeat the clean test set."""
        table = pd.concat([run.metrics.assign(seed=run.config["seed"]) for run in self.runs])
        return table.drop_duplicates(["seed", "set", "detector", "metric"], keep="last")

    @cached_property
    def _entries(self) -> dict[tuple[str, str, str], list[tuple[float, str]]]:
        entries: dict[tuple[str, str, str], list[tuple[float, str]]] = {}
        for name, detector, metric, value, note in zip(
            *(self.metrics[c].tolist() for c in self.metrics.columns[:5]), strict=True
        ):
            entries.setdefault((name, detector, metric), []).append((value, note))
        return entries

    def values(self, name: str, detector: str, metric: str) -> list[float]:
        """The defined values, one for each seed."""
        return [value for value, note in self._entries.get((name, detector, metric), []) if not note]

    def by_seed(self, name: str, detector: str, metric: str) -> dict[int, float]:
        table = self.metrics.dropna(subset="value")
        rows = table[(table["set"] == name) & (table["detector"] == detector) & (table["metric"] == metric)]
        return dict(zip(rows["seed"], rows["value"], strict=True))

    def mean(self, name: str, detector: str, metric: str) -> float:
        values = self.values(name, detector, metric)
        return float(np.mean(values)) if values else np.nan

    def text(self, name: str, detector: str, metric: str, style: str = ".3f", interval: bool = False) -> str:
        """Mean ± sd over seeds; for one seed the value, with its 95% `interval` if asked; or why it is undefined."""
        entries, values = self._entries.get((name, detector, metric)), self.values(name, detector, metric)
        if not values:
            return f"undefined: {entries[0][1]}" if entries else "–"
        text = format(np.mean(values), style)
        if len(values) > 1:
            text += f" ± {np.std(values, ddof=1):{style}}"
        elif interval and self.values(name, detector, f"{metric}_low"):
            low, high = (self.mean(name, detector, f"{metric}_{end}") for end in ("low", "high"))
            text += f" [{low:{style}}, {high:{style}}]"
        return text + ("" if entries and len(values) == len(entries) else f" ({len(values)} of the seeds)")

    @cached_property
    def seeds(self) -> list[int]:
        return sorted({run.config["seed"] for run in self.runs})

    @cached_property
    def detectors(self) -> list[str]:
        return list(dict.fromkeys(name for run in self.runs for name in run.record.detectors))

    @property
    def own_score(self) -> str:
        """What the paper's tables and figures show for this model."""
        return "variance" if "variance" in self.detectors else "msp"

    def sets(self, *roles: str) -> list[SetRecord]:
        return list({s.name: s for run in self.runs for s in run.record.sets if s.role in roles}.values())

    def names(self, *roles: str) -> list[str]:
        return [entry.name for entry in self.sets(*roles)]

    def groups(self, name: str, column: str) -> dict[str, str]:
        """For each value of a further column of a set, the name of its rows in the metrics."""
        prefix = f"{name}/{column}="
        found = [
            group
            for group in self.metrics["set"].unique()
            if group.startswith(prefix) and "/severity=" not in group[len(prefix) :]
        ]
        return {group.removeprefix(prefix): group for group in found}
