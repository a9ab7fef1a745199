"""One W&B run for each job. It is offline unless the user says otherwise, and keeps its files in the run folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import wandb

from misgiving.experiment import processes
from misgiving.experiment.settings import Config
from misgiving.metrics.measurement import DISTANCE_GROUPS
from misgiving.runs import FIGURES, Run
from misgiving.utils.console import say

_SUMMARY = (
    "accuracy",
    "failure_auroc",
    "auroc",
    "aupr",
    "fpr80",
    "tmr_static",
    "fmr_static",
    "ece",
    "augrc",
    "accepted",
    "accepted_error",
    "stream_error_p95",
)
_SECONDS_TO_START, _SECONDS_TO_FINISH = 30, 600


class Tracker:
    """Without a `run` it does nothing. W&B holds only copies, so its failure is named and the job goes on."""

    run: Any = None

    @property
    def id(self) -> str | None:
        return self.run and self.run.id

    @contextmanager
    def surviving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.run = None
            say(f"W&B failed, so the job goes on without it: {error}")

    def log(self, values: dict[str, Any]) -> None:
        if self.run:
            with self.surviving():
                self.run.log(values)

    def log_results(self, run: Run) -> None:
        if not self.run:
            return
        metrics = run.metrics[
            run.metrics["set"].isin([*(entry.name for entry in run.record.sets), *DISTANCE_GROUPS.values()])
        ]
        wanted = metrics["metric"].isin(_SUMMARY) & ~metrics["set"].str.contains("/")
        headline, figures = metrics[wanted].dropna(subset="value"), sorted((run.folder / FIGURES).glob("*.png"))
        with self.surviving():
            self.log(
                {f"{row.set}/{row.detector}/{row.metric}": row.value for row in headline.itertuples()}
                | {f"figures/{png.stem}": wandb.Image(str(png)) for png in figures}
                | {"metrics": wandb.Table(dataframe=metrics[~metrics["metric"].str.endswith(("_low", "_high"))])}
            )


def _logged(config: Config) -> Config:
    """W&B's sweep server fixes each of its parameters, so its `model` would replace all settings of that group."""
    if not os.environ.get("WANDB_SWEEP_ID"):
        return config
    groups = {name: group for name, group in config.items() if isinstance(group, dict)}
    dotted = {f"{name}.{key}": value for name, group in groups.items() for key, value in group.items()}
    return {name: value for name, value in config.items() if name not in groups} | dotted


@contextmanager
def tracked(folder: Path, config: Config, sweep: str | None) -> Iterator[Tracker]:
    settings, tracker = config["logger"], Tracker()
    if settings["mode"] == "disabled" or not processes.is_first():
        yield tracker
        return
    places = dict.fromkeys(("WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_ARTIFACT_DIR"), str(folder.resolve() / "wandb"))
    with patch.dict(os.environ, places, WANDB_ERROR_REPORTING="false", WANDB_MODE=settings["mode"]):
        with tracker.surviving():
            patience: dict[str, Any] = {"init_timeout": _SECONDS_TO_START, "finish_timeout": _SECONDS_TO_FINISH}
            quiet = wandb.Settings(silent=settings["mode"] == "offline", console="off", **patience)
            place = {key: settings[key] for key in ("mode", "project", "entity")}
            names: dict[str, Any] = {"name": folder.resolve().name, "group": settings["group"] or sweep}
            tracker.run = wandb.init(dir=folder, config=_logged(config), settings=quiet, **place, **names)
        exit_code = 1
        try:
            yield tracker
            exit_code = 0
        finally:
            # Also after a failure, and with the service: the next job must get a run and folders of its own.
            with tracker.surviving():
                wandb.finish(exit_code)
            with tracker.surviving():
                wandb.teardown()
