"""Jobs that build on an earlier run: `misgiving evaluate`, and warm starts."""

import copy
from functools import reduce
from operator import getitem
from pathlib import Path

from misgiving.data.splits import Splits
from misgiving.experiment.settings import Config
from misgiving.runs import Run

_LOSSY = (".mp3", ".ogg", ".opus")
_KEPT = (
    "model",
    "net",
    "recipe",
    "seed",
    "witness",
    "warm_start",
    "trainer",
    "data",
    "monitor",
    "statistical",
    "streams",
)


def inherit(config: Config, overrides: list[str]) -> Config:
    """The earlier run's settings in place of today's defaults, with the user's `overrides` on top."""
    run = Run(Path(config["evaluate"]))
    merged = copy.deepcopy(config | {name: run.config[name] for name in _KEPT})
    for group in ("net", "recipe", "trainer", "data", "monitor", "statistical", "streams"):
        merged[group] = config[group] | merged[group]  # settings that are newer than the run
    merged["distillation"] = run.config.get("distillation")
    merged["trainer"] |= {key: config["trainer"][key] for key in ("devices", "num_nodes")}  # they are this machine's
    for group in ("shift", "detector"):
        for name in merged.get(group, {}):
            merged[group][name] |= run.config.get(group, {}).get(name, {})
    for *parents, leaf in (override.lstrip("+").split("=")[0].split(".") for override in overrides):
        if (parents and parents[0] in merged) or leaf in ("trainer", "witness"):
            reduce(getitem, parents, merged)[leaf] = reduce(getitem, parents, config)[leaf]
    return merged


def has_same_data(run: Run, splits: Splits) -> bool:
    if splits.train.fingerprint == run.record.train.fingerprint:
        return True
    # Another decoder gives other last bits, as for MP3 files, but the split can still be the same.
    tested = run.scores.loc[run.scores["set"] == "test", "id"].tolist()
    same_split = len(splits.train) == run.record.train.count and tested == splits.test.ids.tolist()
    return (
        same_split
        and any(name.lower().endswith(_LOSSY) for name in splits.train.ids.tolist())
        and run.config["data"]["rules"] == 1
    )


def training_overrides(run: Run | None) -> list[str]:
    """Those of the earlier run's overrides that still describe its model."""
    overrides = [] if run is None else run.record.overrides
    return [override for override in overrides if override.lstrip("+").startswith(_KEPT)]
