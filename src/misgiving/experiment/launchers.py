"""Starts Ray for a sweep, so that nothing leaves the machine."""

import os
import sys
from typing import Any
from unittest.mock import patch

from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from misgiving.utils.extras import require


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


def prepare(arguments: list[str]) -> None:
    """Before Hydra imports its plugins, when Ray reads its environment."""
    chosen = {argument.partition("=")[2] for argument in arguments if argument.split("=")[0].endswith("launcher")}
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if not any(argument.startswith("hydra.launcher.ray.init.address=") for argument in arguments):
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system: listen on loopback alone
    if "ray" in chosen:
        require("hydra_plugins.hydra_ray_launcher", "ray")
    if chosen & {"slurm", "local"}:
        require("hydra_plugins.hydra_submitit_launcher", "slurm")
