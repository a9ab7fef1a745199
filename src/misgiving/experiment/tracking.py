"""One W&B run for each job. It is offline unless the user says otherwise, and keeps its files in the run folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import wandb
from pytorch_lightning.loggers import WandbLogger

from misgiving.errors import ConfigError
from misgiving.runs import FIGURES, Run

_MODES = ("offline", "online", "disabled")
_SUMMARY = (
    "accuracy",
    "failure_auroc",
    "auroc",
    "aupr",
    "fpr80",
    "tmr_static",
    "fmr_static",
    "ece",
    "stream_error_p95",
)


@contextmanager
def tracked(folder: Path, config: dict[str, Any], name: str, sweep: str | None) -> Iterator[WandbLogger | None]:
    settings = config["logger"]
    if settings["mode"] not in _MODES:
        raise ConfigError(f"logger.mode must be one of {', '.join(_MODES)}, not '{settings['mode']}'.")
    if settings["mode"] == "disabled":
        yield None
        return
    home = str(folder.resolve() / "wandb")
    places = dict.fromkeys(("WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_ARTIFACT_DIR"), home)
    with patch.dict(os.environ, places, WANDB_ERROR_REPORTING="false", WANDB_MODE=settings["mode"]):
        exit_code = 1
        try:
            quiet = wandb.Settings(silent=settings["mode"] == "offline", console="off")
            place = {key: settings[key] for key in ("mode", "project", "entity")}
            run = wandb.init(
                dir=folder, name=name, group=settings["group"] or sweep, config=config, settings=quiet, **place
            )
            yield WandbLogger(experiment=run)
            exit_code = 0
        except wandb.Error as error:
            raise ConfigError(f"W&B failed: {error}") from error
        finally:
            # Also after a failure, and with the service: the next job must get a run and folders of its own.
            wandb.finish(exit_code)
            wandb.teardown()


def log_results(logger: WandbLogger, run: Run) -> None:
    metrics = run.metrics[run.metrics["set"].isin([facts["name"] for facts in run.facts["sets"]])]
    headline = metrics[metrics["metric"].isin(_SUMMARY) & metrics["value"].notna() & ~metrics["set"].str.contains("/")]
    logger.experiment.log(
        {f"{row.set}/{row.detector}/{row.metric}": row.value for row in headline.itertuples()}
        | {f"figures/{png.stem}": wandb.Image(str(png)) for png in sorted((run.folder / FIGURES).glob("*.png"))}
        | {"metrics": wandb.Table(dataframe=metrics[~metrics["metric"].str.endswith(("_low", "_high"))])}
    )
