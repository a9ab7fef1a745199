"""`misgiving report`."""

from argparse import Namespace
from datetime import datetime
from pathlib import Path

from misgiving.errors import ConfigError, DataError
from misgiving.report.comparison import compare
from misgiving.report.publish import publish
from misgiving.report.study import Study
from misgiving.runs import RECORD, REPORT, Run, find_runs
from misgiving.utils.console import say


def run(arguments: Namespace) -> None:
    runs, failed = dict[Path, Run](), dict[Path, str]()
    for folder in arguments.folders:
        finished, failures = find_runs(folder)
        if not finished:
            raise DataError(f"{folder} holds no finished run.")
        runs |= {run.folder.resolve(): run for run in finished}
        failed |= failures
    target = arguments.output or arguments.folders[0]
    if len(arguments.folders) > 1 and not arguments.output:
        target = Path("outputs/reports") / f"{datetime.now():%Y-%m-%d_%H-%M-%S}"
    if (target / RECORD).exists() and list(runs) != [target.resolve()]:
        raise DataError(f"{target} is another run's folder. Choose a new one for this report.")
    own = [folder.resolve() for folder in arguments.folders] == [target.resolve()]
    if (target / REPORT).exists() and not (own or arguments.overwrite):
        raise ConfigError(f"{target} holds a report already. Choose another folder, or pass --overwrite.")
    for path, cause in failed.items():
        say(f"The job {path.name} failed: {cause}")
    compare(list(runs.values()), target, failed)
    if arguments.wandb:
        print(f"W&B report: {publish(Study(list(runs.values())))}")
