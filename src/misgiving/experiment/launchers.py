"""Hydra's launchers, changed so that nothing leaves the machine and a killed job does not end its sweep."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from operator import attrgetter
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from hydra.core.utils import JobReturn, JobStatus
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from misgiving.utils.extras import require

lost_jobs: dict[str, str] = {}  # the causes, by the launcher's own names for the jobs


class QuietRay(Callback):
    """Hydra's launcher then finds Ray running. Another cluster's `address` is joined as it is."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        if not config.hydra.launcher._target_.endswith(".RayLauncher"):
            return
        options: Any = OmegaConf.to_container(config.hydra.launcher.ray.init, resolve=True)
        try:
            start_ray(options)
        except Exception as error:  # Hydra would only warn, and then start Ray in its own way
            sys.exit(f"error: Ray did not start: {error}")


def start_ray(options: dict[str, Any]) -> None:
    # Even with usage statistics and the dashboard off, Ray's API server asks cloud metadata services where it runs.
    with patch.object(require("ray._private.node", "ray").Node, "start_api_server"):
        require("ray", "ray").init(**options | {"include_dashboard": False})


def _surviving(result_of: Callable[[Any], Any], name_of: Callable[[Any], str], as_list: bool) -> Callable[[Any], Any]:
    def result(job: Any) -> Any:
        try:
            return result_of(job)
        except Exception as error:  # a job's own errors never get here: it writes them into its folder
            lost_jobs[name_of(job)] = " ".join(str(error).split())[:200]
            nothing = JobReturn(status=JobStatus.COMPLETED)
            return [nothing] if as_list else nothing

    return result


def mend_cloudpickle() -> None:
    """For submitit. Hydra's Ray launcher holds cloudpickle below 3, which calls a function that Python 3.14 changed."""
    if (module := sys.modules.get("cloudpickle.cloudpickle")) and version("cloudpickle").startswith("2."):
        vars(module)["_getattribute"] = lambda owner, name: (attrgetter(name)(owner), None)


@contextmanager
def prepared(arguments: list[str]) -> Iterator[None]:
    """Before Hydra imports its plugins, when Ray reads its environment."""
    chosen = {argument.partition("=")[2] for argument in arguments if argument.split("=")[0].endswith("launcher")}
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if not any(argument.startswith("hydra.launcher.ray.init.address=") for argument in arguments):
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system: listen on loopback alone
    lost_jobs.clear()
    with ExitStack() as changes:
        if "ray" in chosen:
            launcher, ray = require("hydra_plugins.hydra_ray_launcher._core", "ray"), require("ray", "ray")
            its_view = SimpleNamespace(get=_surviving(ray.get, lambda job: job.task_id().hex(), as_list=False))
            changes.enter_context(patch.object(launcher, "ray", its_view))
        if chosen & {"slurm", "local"}:
            require("hydra_plugins.hydra_submitit_launcher", "slurm")
            job = require("submitit", "slurm").Job
            mend_cloudpickle()
            changes.enter_context(patch.object(job, "results", _surviving(job.results, attrgetter("job_id"), True)))
        yield
