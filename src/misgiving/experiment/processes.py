"""One job on several processes. All of them run the whole job, and the first alone writes."""

import os
import socket
import sys
import tempfile
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from lightning_fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from misgiving.data.batches import WHOLE, Share
from misgiving.errors import ConfigError, MisgivingError, TrainingError
from misgiving.utils.allocator import keep_freed_memory
from misgiving.utils.console import silence
from misgiving.utils.files import atomic

_PATIENCE = timedelta(days=7)  # the first process may be waiting for another job that trains the same model
_patient_groups: list[Any] = []


def share() -> Share:
    return Share(dist.get_rank(), dist.get_world_size()) if is_one_of_several() else WHOLE


def is_one_of_several() -> bool:
    """It stays true after a failure, which this process must not outlive: the others would wait for it."""
    return bool(_patient_groups)


def is_first() -> bool:
    return share().rank == 0


def from_first[T](work: Callable[[], T]) -> T:
    """Done by the first process, while the others wait for the result."""
    result: list[Any] = [work() if is_first() else None]
    if is_one_of_several():
        dist.broadcast_object_list(result, group=_patient_groups[-1])
    return result[0]


def environment() -> ClusterEnvironment:
    """Stated, or Lightning would take a single job under Slurm for one of several processes."""
    return (_launcher() if is_one_of_several() else None) or LightningEnvironment()


def _launcher() -> ClusterEnvironment | None:
    if TorchElasticEnvironment.detect():
        return TorchElasticEnvironment()
    several_tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1
    return SLURMEnvironment(auto_requeue=False) if several_tasks else None


def leads_its_command() -> bool:
    """torchrun and srun give the same command to every process."""
    return (launcher := _launcher()) is None or launcher.global_rank() == 0


def _uses_gpus(trainer: dict[str, Any]) -> bool:
    return trainer["accelerator"] in ("auto", "gpu", "cuda") and torch.cuda.is_available()


def _count(trainer: dict[str, Any]) -> int:
    devices = trainer["devices"]
    if devices in ("auto", -1):
        return torch.cuda.device_count() if _uses_gpus(trainer) else 1
    if not (isinstance(devices, list) or (type(devices) is int and devices > 0)):
        raise ConfigError(f"trainer.devices must be a count, a list of GPUs or auto, not {devices!r}.")
    return len(devices) if isinstance(devices, list) else devices


def launch(job: Callable[[], None], trainer: dict[str, Any]) -> None:
    """Run `job` in this process, in new ones, or as one of those that torchrun or srun has started.

    Lightning would start processes by repeating the command, which for a sweep is all of its jobs.
    """
    count, nodes, launcher = _count(trainer), trainer["num_nodes"], _launcher()
    backend = "nccl" if _uses_gpus(trainer) and dist.is_nccl_available() else "gloo"
    if trainer.get("strategy", "ddp") not in ("ddp", "ddp_find_unused_parameters_true"):
        raise ConfigError("trainer.strategy can only be ddp, which trainer.devices above 1 chooses by itself.")
    if launcher and launcher.world_size() != count * nodes:
        raise ConfigError(
            f"{launcher.world_size()} processes were started, but trainer.devices × num_nodes is {count * nodes}."
        )
    if count * nodes == 1:
        job()
    elif launcher:
        os.environ.update(MASTER_ADDR=launcher.main_address, MASTER_PORT=str(launcher.main_port))
        _take_part(job, backend, Share(launcher.global_rank(), launcher.world_size()), "env://")
    elif nodes > 1:
        raise ConfigError("A run on several nodes must be started on each of them, by torchrun or srun.")
    else:
        _spawn(job, backend, count)


def _take_part(job: Callable[[], None], backend: str, place: Share, meeting_point: str) -> None:
    if place.rank:
        silence()
    dist.init_process_group(backend, meeting_point, world_size=place.processes, rank=place.rank)
    _patient_groups.append(dist.new_group(timeout=_PATIENCE, backend="gloo"))
    job()
    dist.destroy_process_group()
    _patient_groups.clear()


def _spawn(job: Callable[[], None], backend: str, count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        try:
            mp.spawn(_child, (job, backend, count, max(1, torch.get_num_threads() // count), Path(folder)), count)
        except (mp.ProcessExitedException, mp.ProcessRaisedException) as error:
            for cause in Path(folder).glob("*.txt"):
                raise TrainingError(cause.read_text("utf-8")) from None
            raise TrainingError(f"One of the {count} processes ended early: {error}") from error


def _child(rank: int, job: Callable[[], None], backend: str, count: int, threads: int, folder: Path) -> None:
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(count), GROUP_RANK="0")
    os.environ.update(TORCHELASTIC_RUN_ID=folder.name, MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
    if sys.platform != "win32":  # where torch knows interfaces by other names than Python does
        loopback = socket.if_indextoname(1)
        os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    keep_freed_memory()
    torch.set_num_threads(threads)
    try:
        _take_part(job, backend, Share(rank, count), (folder / "meeting").as_uri())
    except (MisgivingError, OSError) as error:
        with atomic(folder / f"{rank}.txt") as path:
            path.write_text(str(error), "utf-8")
        sys.exit(1)
    except SystemExit as stop:
        sys.exit(stop.code or 1)  # Lightning would end a terminated process with status 0
