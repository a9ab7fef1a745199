"""Several runs as one table of metrics, grouped into variants that differ in more than their seed and shifts."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from misgiving.report.contests import Contest, contests_of
from misgiving.report.variant import Variant
from misgiving.runs import Run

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
            settings = [override for override in _shown_overrides(runs[0]) if override not in common]
            label = " ".join([runs[0].config["model"]["name"], *settings])
            used[label] += 1
            variants.append(Variant(label if used[label] == 1 else f"{label} ({used[label]})", settings, runs))
        return variants

    @cached_property
    def contests(self) -> list[Contest]:
        return contests_of(self.variants)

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
