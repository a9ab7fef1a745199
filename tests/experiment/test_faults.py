"""Kills, a full disk and a failing W&B."""

import json
import multiprocessing
import random
import resource
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import wandb
from PIL import Image
from safetensors.torch import load_file
from support import BARE, failure, run_cli, weights_of

from misgiving.cli import main
from misgiving.runs import Run

READERS = {
    ".ckpt": lambda path: torch.load(path, weights_only=True),
    ".csv": pd.read_csv,
    ".json": lambda path: json.loads(path.read_bytes()),
    ".npz": lambda path: dict(np.load(path)),
    ".parquet": pd.read_parquet,
    ".png": lambda path: Image.open(path).load(),
    ".safetensors": load_file,
}
ENDINGS = {".html": b"</html>", ".pdf": b"%%EOF"}
# Started from a server that has done the imports, so that the kills fall into the work itself.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["misgiving.experiment.job", "misgiving.cli.train", "torch._dynamo"])


def started(*arguments):
    (process := CONTEXT.Process(target=main, args=(["train", *BARE, *arguments],))).start()
    return process


def assert_nothing_is_corrupt(folder):
    for path in Path(folder).rglob("*"):
        if path.is_file() and not any(part.startswith(".partial-") for part in path.parts):
            READERS.get(path.suffix, str)(path)
            assert path.read_bytes().rstrip().endswith(ENDINGS.get(path.suffix, b""))


def test_a_run_that_is_killed_twenty_times_ends_as_one_left_alone(small):
    def job(home):
        return started(small, "recipe.epochs=8", "recipe.shift=1", f"store={home}/store", f"hydra.run.dir={home}/run")

    started("--cfg", "job").join()  # the server's imports
    start = time.monotonic()
    job("alone").join()
    seconds, moments, kills, homes = time.monotonic() - start, random.Random(0), 0, []
    while kills < 20:
        homes.append(f"killed{len(homes)}")
        for attempt in range(1, 100):
            process = job(homes[-1])
            process.join(moments.uniform(0.05, 0.3 + 0.05 * attempt) * seconds)
            process.kill()
            process.join()
            assert_nothing_is_corrupt(homes[-1])
            if process.exitcode != -signal.SIGKILL:
                break
            kills += 1
        assert process.exitcode == 0
    for home in homes:
        assert Path(home, "run/metrics.csv").read_bytes() == Path("alone/run/metrics.csv").read_bytes()
        assert weights_of(f"{home}/run") == weights_of("alone/run")
        assert not list(Path(home).rglob(".partial-*"))


@pytest.fixture
def full_disk():
    """A switch: while it is on, no file can grow past 20 kB."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    yield lambda full: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, usual[1]) if full else usual)
    resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.mark.parametrize("after", ["Epoch 1:", "Fitting the monitor"])
def test_a_full_disk_is_named_and_costs_no_finished_epoch(small, full_disk, monkeypatch, capsys, after):
    job = ["train", *BARE, small, "model=plain", "hydra.run.dir=run"]
    with monkeypatch.context() as patch:
        for module in ("experiment.checkpoints", "experiment.evaluation"):
            patch.setattr(f"misgiving.{module}.say", lambda text: text.startswith(after) and full_disk(True))
        message = failure(capsys, *job)
        full_disk(False)
    assert "Cannot write" in message and "File too large" in message
    assert_nothing_is_corrupt(".")
    run_cli(*job)
    assert "Epoch 1:" not in capsys.readouterr().err and len(Run(Path("run")).record.history) == 2


@pytest.mark.parametrize("where", ["wandb.init", "wandb.Run.log", "wandb.Table"])
def test_a_job_outlives_wandb(small, monkeypatch, capsys, where):
    def fail(*arguments, **options):
        raise wandb.errors.CommError("the server is gone")

    monkeypatch.setattr(where, fail)
    run_cli("train", *BARE, small, "model=plain", "logger=wandb", "hydra.run.dir=run")
    assert capsys.readouterr().err.count("goes on without it: the server is gone") == 1
    assert Path("run/report.html").exists() and wandb.run is None


def test_a_comparison_is_not_overwritten_unasked(trained_run, capsys):
    run_cli("report", trained_run, "-o", "shared")
    Path("shared/report.html").write_text("precious")
    assert "--overwrite" in failure(capsys, "report", trained_run, "-o", "shared")
    assert Path("shared/report.html").read_text() == "precious"
