"""Several processes and launchers, for real, on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import BARE, QUICK, failure, in_new_process, run_cli

from misgiving.runs import Run, find_runs


@pytest.fixture
def odd(digits):
    x, y = digits[0][:1099, 6:22, 6:22], digits[1][:1099]
    np.savez("odd.npz", x_train=x[:600], y_train=y[:600], x_test=x[600:], y_test=y[600:])
    return "data.path=odd.npz"


def test_two_processes_score_each_sample_once_and_agree_with_one(odd):
    settings = [
        *QUICK,
        odd,
        "data.size=32",
        "detector=[knn,odin,dropout]",
        "logger=wandb",
        "shift=[noise,fgsm]",
        "data.held_out=[]",
    ]
    output = in_new_process("train", *settings, "trainer.devices=2")
    (folder,) = Path("outputs/runs").iterdir()
    assert (
        output.stdout.count("Report:")
        == output.stderr.count("Epoch 1:")
        == len(list(folder.glob("wandb/offline*")))
        == 1
    )
    run_cli("evaluate", folder, "logger=none", "hydra.run.dir=alone")
    two, one = Run(folder), Run(Path("alone"))
    assert (two.config["trainer"]["devices"], one.config["trainer"]["devices"]) == (2, 1)
    assert two.scores.query("set == 'test'")["id"].tolist() == [str(row) for row in range(499)]
    assert two.record.history[-1]["val/accuracy"] > 0.5
    pd.testing.assert_frame_equal(two.scores, one.scores, rtol=1e-4)
    pd.testing.assert_frame_equal(two.metrics, one.metrics, rtol=1e-4)


@pytest.mark.parametrize("engine", ["trainer.devices=2", "launcher=ray", "launcher=local"])
def test_a_sweep_of_two_jobs_trains_their_model_once_and_compares_them(small, engine):
    grid = ["model=plain", "monitor.window=10,20", *(["+hydra.launcher.ray.init.num_cpus=2"] * ("ray" in engine))]
    output = in_new_process("train", "-m", *BARE, small, *grid, engine, "scores_only=true")
    (folder,) = Path("outputs/sweeps").iterdir()
    runs, failed = find_runs(folder)
    assert (len(runs), failed, output.stdout.count("Comparison:")) == (2, {}, 1)
    assert pd.read_csv(folder / "comparison.csv")["variant"].nunique() == 2
    logs = output.stderr + "".join(log.read_text() for log in folder.glob(".submitit/*/*.err"))
    assert (logs.count("Training plain"), logs.count("Reusing the weights")) == (1, 1)


def test_a_sweep_outlives_a_job_that_is_killed(small, monkeypatch):
    Path("doomed.py").write_text("import os\nclass Killed:\n    def __init__(*args): os.kill(os.getpid(), 9)")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), prepend=os.pathsep)
    grid = [
        "model=plain",
        "model._target_=doomed.Killed,misgiving.models.Plain",
        "scores_only=true",
        "hydra.sweep.dir=grid",
    ]
    command = [sys.executable, "-m", "misgiving", "train", "launcher=local", *BARE, small, *grid]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "failed: It was killed" in done.stderr, done.stderr
    assert "The job plain_digits_seed0_" in Path("grid/report.html").read_text("utf-8")


def test_two_nodes_that_torchrun_starts_make_one_run_folder(small):
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}", "--nnodes=2"]
    job = ["-m", "misgiving", "train", *BARE, small, "trainer.num_nodes=2", "scores_only=true"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    nodes = [
        subprocess.Popen(
            [sys.executable, "-m", "torch.distributed.run", *meeting, f"--node-rank={rank}", *job], env=environment
        )
        for rank in range(2)
    ]
    assert [node.wait(300) for node in nodes] == [0, 0]
    (folder,) = Path("outputs/runs").iterdir()
    assert Run(folder).scores["id"].is_unique


def test_a_failure_in_one_of_the_processes_is_named(small, capsys):
    assert "raise recipe.batch_size" in failure(
        capsys, "train", *BARE, small, "trainer.devices=2", "recipe.batch_size=3"
    )
    assert "torchrun or srun" in failure(capsys, "train", *BARE, small, "trainer.num_nodes=2")


def test_a_missing_extra_gives_its_install_command(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "hydra_plugins.hydra_submitit_launcher", None)
    assert "pip install 'misgiving[slurm]'" in failure(capsys, "train", "launcher=slurm")
