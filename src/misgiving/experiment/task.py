"""The function that Hydra calls for each job. It is importable, so launchers can pickle it."""

import signal
import sys
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from misgiving.allocator import keep_freed_memory
from misgiving.errors import ConfigError, MisgivingError, WriteError
from misgiving.experiment import resolvers
from misgiving.experiment.checks import check_settings
from misgiving.files import atomic

resolvers.register()

_PATHS = ("path", "root", "warm_start", "evaluate")


def _absolute(settings: dict[str, Any]) -> None:
    """Paths as they will still be right from another folder."""
    for key, value in settings.items():
        if isinstance(value, dict):
            _absolute(value)
        elif key in _PATHS and value is not None:
            settings[key] = str(Path(str(value)).expanduser().absolute())


def _run(config: DictConfig, folder: Path, overrides: list[str], sweep: str | None) -> None:
    # Seconds of imports, which a mistyped command should not wait for.
    from misgiving.experiment import earlier, processes
    from misgiving.experiment.job import run_job

    try:
        config.data.family = config.data.family  # looked up once, since that may read files
        if config.recipe.name == "paper" and config.data.family in ("audio", "eeg"):
            raise ConfigError("recipe=paper is for images: no recipe for signals was published.")
        settings: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        _absolute(settings)
        if settings["evaluate"]:
            settings = earlier.inherit(settings, overrides)
        check_settings(settings)
        processes.launch(partial(run_job, settings, folder, overrides, sweep), settings["trainer"])
    except OmegaConfBaseException as error:
        raise ConfigError(f"The setting {error.full_key} is wrong: {str(error).splitlines()[0]}") from error


def task(config: DictConfig) -> None:
    """In a sweep, a failure is written into the job's folder and the other jobs go on."""
    from misgiving.experiment import processes
    from misgiving.runs import FAILURE

    keep_freed_memory()
    hydra = HydraConfig.get()
    folder, in_sweep = Path(hydra.runtime.output_dir), hydra.mode == RunMode.MULTIRUN
    try:
        _run(config, folder, list(hydra.overrides.task), Path(hydra.sweep.dir).name if in_sweep else None)
        (folder / FAILURE).unlink(missing_ok=True)
    except SystemExit as stop:
        sys.exit(stop.code or 128 + signal.SIGTERM)  # Lightning would end a terminated run with status 0
    except Exception as error:
        expected = isinstance(error, MisgivingError | OSError)
        if not (expected or in_sweep):
            raise
        cause = str(error) if expected else f"{type(error).__name__}: {error}"
        print(f"error: {cause}", file=sys.stderr)  # also from a process that is otherwise silent
        if in_sweep:
            with suppress(WriteError), atomic(folder / FAILURE) as path:
                path.write_text(f"{cause}\n\n{traceback.format_exc()}", "utf-8")
        if not in_sweep or processes.is_one_of_several():
            sys.exit(1)
