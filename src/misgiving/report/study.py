"""Several runs as one table of metrics, grouped into variants that differ in more than their seed and shifts."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from misgiving.report.contests import Contest, contests_of
from misgiving.report.variant import Variant
from misgiving.runs import Run

_SETTINGS = ("witness", "model", "net", "recipe", "monitor", "statistical", "streams", "distillation")
_UNSHOWN = ("seed", "model", "shift", "detector", "logger", "sweep", "store", "evaluate", "data.root", "data.download")
_UNSHOWN_GROUPS = ("hydra", "logger.", "trainer.enable_progress_bar", "trainer.accelerator")


def _shown_overrides(run: Run) -> list[str]:
    overrides = [override.lstrip("+") for override in run.record.overrides]
    return [o for o in overrides if o.split("=")[0] not in _UNSHOWN and not o.startswith(_UNSHOWN_GROUPS)]


def _identity(run: Run) -> str:
    trainer = {key: value for key, value in run.config["trainer"].items() if f"trainer.{key}" not in _UNSHOWN_GROUPS}
    data = [entry.fingerprint for entry in (run.record.train, *run.record.sets[:1])]
    settings = {name: run.config.get(name) for name in _SETTINGS} | {"warm_start": bool(run.config["warm_start"])}
    starts = [o for o in _shown_overrides(run) if o.startswith("warm_start")]  # a sweep's own differ by seed
    return json.dumps([settings, trainer, data, starts, run.record.provenance], sort_keys=True)


def _agree(first: Run, second: Run) -> bool:
    """On the settings of each shift and detector that both have."""
    pairs = [(first.config.get(group, {}), second.config.get(group, {})) for group in ("shift", "detector")]
    return all(one[name] == other[name] for one, other in pairs for name in one.keys() & other.keys())


def _grouped(runs: list[Run]) -> list[list[Run]]:
    groups: list[tuple[str, list[Run]]] = []
    for run in runs:
        identity = _identity(run)
        fitting = (group for key, group in groups if key == identity and all(_agree(run, other) for other in group))
        if (group := next(fitting, None)) is None:
            groups.append((identity, group := []))
        group.append(run)
    return [group for _, group in groups]


def _value_of(override: str, run: Run) -> str | None:
    """What the run has for the override's key, whether it was stated or not. None if it lacks the key."""
    value: Any = run.config
    for part in override.partition("=")[0].split("."):
        if not isinstance(value, dict) or part not in value:
            return None
        value = value[part]
    return repr(value.get("name", value) if isinstance(value, dict) else value)


def _settings_apart(group: list[Run], runs: list[Run]) -> list[str]:
    stated = dict.fromkeys(override for run in group for override in _shown_overrides(run))
    values = {override: {_value_of(override, run) for run in runs} - {None} for override in stated}
    in_all = set.intersection(*(set(_shown_overrides(run)) for run in runs))
    return [override for override in stated if len(values[override]) != 1 and override not in in_all]


@dataclass(eq=False)
class Study:
    runs: list[Run]

    @cached_property
    def variants(self) -> list[Variant]:
        variants, used = [], Counter[str]()
        for runs in _grouped(self.runs):
            settings = _settings_apart(runs, self.runs)
            label = " ".join([runs[0].config["model"]["name"], *settings])
            used[label] += 1
            variants.append(Variant(label if used[label] == 1 else f"{label} ({used[label]})", settings, runs))
        return sorted(variants, key=lambda variant: variant.label)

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
