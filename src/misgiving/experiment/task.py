"""The function that Hydra calls for each job. It is importable, so launchers can pickle it."""

import logging
import signal
import sys
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from misgiving.errors import MisgivingError, WriteError
from misgiving.experiment import launchers, resolvers
from misgiving.utils.allocator import keep_freed_memory
from misgiving.utils.files import atomic
from misgiving.utils.interpreter import import_quickly

resolvers.register()


def _run(composed: DictConfig, folder: Path, overrides: list[str], sweep: str | None) -> None:
    from misgiving.experiment import processes, settings, source_run
    from misgiving.experiment.job import run_job

    config = settings.resolve(composed, overrides)
    if config["evaluate"]:
        config = source_run.inherit(config, overrides)
    settings.check(config)
    processes.launch(partial(run_job, config, folder, overrides, sweep), config["trainer"])


def task(config: DictConfig) -> None:
    """In a sweep, a failure is written into the job's folder and the other jobs go on."""
    import_quickly("misgiving.experiment.job")  # it takes seconds, which a mistyped command should not wait for
    from misgiving.experiment import processes
    from misgiving.runs import FAILURE, RECORD, UNFINISHED

    keep_freed_memory()
    launchers.mend_cloudpickle()  # a worker pickles its result
    for library in ("timm", "httpx", "httpx2"):  # Hydra would show each step that they log
        logging.getLogger(library).setLevel(logging.WARNING)
    hydra = HydraConfig.get()
    folder, in_sweep = Path(hydra.runtime.output_dir), hydra.mode == RunMode.MULTIRUN
    if config.benchmark.row and in_sweep and config.data.split_seed >= config.benchmark.splits:
        with suppress(OSError):
            folder.rmdir()  # a sweep is a grid, but rows differ in their number of splits
        return
    try:
        if in_sweep and not (folder / RECORD).exists() and processes.leads_its_command():
            with atomic(folder / FAILURE) as path:  # beforehand, since a killed job can say nothing
                path.write_text(UNFINISHED, "utf-8")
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
