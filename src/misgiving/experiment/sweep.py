"""What happens when a sweep ends."""

import sys
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from misgiving.experiment import launchers
from misgiving.utils.console import say


class Comparison(Callback):
    """Builds the report of all finished jobs. If any job failed, names it and ends with a non-zero status."""

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        # Hydra makes this object for every command, so the slow imports wait until they are needed.
        from misgiving.experiment.processes import leads_its_command
        from misgiving.report.comparison import compare
        from misgiving.runs import UNFINISHED, find_runs

        if not leads_its_command():
            return
        folder = Path(config.hydra.sweep.dir)
        finished, failed = find_runs(folder)
        if len(launchers.lost_jobs) > sum(cause == UNFINISHED for cause in failed.values()):  # some never started
            failed |= {folder / name: cause for name, cause in launchers.lost_jobs.items()}
        for path, cause in failed.items():
            say(f"error: the job {path.name} failed: {cause}")
        if finished:
            compare(finished, folder, failed)
        if failed:
            sys.exit(1)
