"""Several runs as one table of metrics, grouped into variants that differ in more than their seed and shifts."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from misgiving.runs import Run
from misgiving.runs.record import SetRecord

_SETTINGS = ("witness", "model", "net", "recipe", "monitor", "statistical", "streams")
_UNSHOWN = ("seed", "model", "shift", "detector", "logger", "sweep", "store", "evaluate", "data.root", "data.download")
_UNSHOWN_GROUPS = ("hydra", "logger.", "trainer.enable_progress_bar", "trainer.accelerator")


def _shown_overrides(run: Run) -> list[str]:
    overrides = [override.lstrip("+") for override in run.record.overrides]
    return [o for o in overrides if o.split("=")[0] not in _UNSHOWN and not o.startswith(_UNSHOWN_GROUPS)]


def _identity(run: Run) -> str:
    options = sorted(o for o in _shown_overrides(run) if o.startswith(("shift.", "detector.")))
    trainer = {key: value for key, value in run.config["trainer"].items() if f"trainer.{key}" not in _UNSHOWN_GROUPS}
    data = [entry.fingerprint for entry in (run.record.train, *run.record.sets[:1])]
    settings = {name: run.config[name] for name in _SETTINGS} | {"warm_start": bool(run.config["warm_start"])}
    starts = [o for o in _shown_overrides(run) if o.startswith("warm_start")]  # a sweep's own differ by seed
    return json.dumps([settings, trainer, data, options, starts, run.record.provenance], sort_keys=True)


@dataclass(eq=False)
class Variant:
    label: str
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


@dataclass(eq=False)
class Study:
    runs: list[Run]

    @cached_property
    def variants(self) -> list[Variant]:
        groups: dict[str, list[Run]] = {}
        for run in self.runs:
            groups.setdefault(_identity(run), []).append(run)
        common = set.intersection(*(set(_shown_overrides(run)) for run in self.runs))
        variants, used = [], Counter[str]()
        for runs in groups.values():
            label = " ".join(
                [runs[0].config["model"]["name"], *(o for o in _shown_overrides(runs[0]) if o not in common)]
            )
            used[label] += 1
            variants.append(Variant(label if used[label] == 1 else f"{label} ({used[label]})", runs))
        return variants

    @property
    def title(self) -> str:
        models, data = (
            ", ".join(dict.fromkeys(run.config[part]["name"] for run in self.runs)) for part in ("model", "data")
        )
        return f"{models} on {data}"

    def having(self, *roles: str) -> dict[str, list[Variant]]:
        """The variants that were evaluated on each set of these roles."""
        found: dict[str, list[Variant]] = {}
        for variant in self.variants:
            for name in variant.names(*roles):
                found.setdefault(name, []).append(variant)
        return found

    def summary(self) -> pd.DataFrame:
        """Mean, sd and number of seeds for every metric."""
        table = pd.concat([variant.metrics.assign(variant=variant.label) for variant in self.variants])
        grouped = table.groupby(["variant", "set", "detector", "metric"], sort=False)["value"]
        return grouped.agg(mean="mean", sd="std", seeds="count").reset_index()
