"""What happens when a sweep ends."""

import sys
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from misgiving.utils.console import say


class Comparison(Callback):
    """Builds the report of all finished jobs. If any job failed, names it and ends with a non-zero status."""

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        # Hydra makes this object for every command, so the slow imports wait until they are needed.
        from misgiving.experiment.processes import leads_its_command
        from misgiving.report.comparison import compare
        from misgiving.runs import find_runs

        if not leads_its_command():
            return
        folder = Path(config.hydra.sweep.dir)
        finished, failed = find_runs(folder)
        if finished:
            print(f"\nComparison: {compare(finished, folder, failed).resolve()}", flush=True)
        for path, cause in failed.items():
            say(f"error: the job {path.name} failed: {cause}")
        if failed:
            sys.exit(1)
