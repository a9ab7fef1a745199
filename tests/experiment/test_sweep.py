import json
import pickle
import re
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import wandb
import yaml
from support import BARE, QUICK, REPOSITORY, composed, failure, run_cli, write_class_folders
from wandb.proto.wandb_internal_pb2 import Record
from wandb_workspaces.reports.v2 import interface

from misgiving.cli.train import CONF
from misgiving.experiment.task import task
from misgiving.runs import find_runs

_BLOCK, _HEADER, _FULL, _LAST = 32768, 7, 1, 4


def recorded(file):
    """The records of an offline run, whose file is in LevelDB's log format."""
    content, place, pending = file.read_bytes(), _HEADER, b""
    while place + _HEADER <= len(content):
        _, length, kind = struct.unpack_from("<IHB", content, place)
        pending += content[place + _HEADER : place + _HEADER + length]
        place += _HEADER + length
        place += -place % _BLOCK if -place % _BLOCK < _HEADER else 0
        if kind in (_FULL, _LAST):
            yield Record.FromString(pending)
            pending = b""


def wandb_run(folder):
    (file,) = folder.glob("wandb/offline-run-*/*.wandb")
    records = list(recorded(file))
    (run, *_), (end,) = ([getattr(r, kind) for r in records if r.HasField(kind)] for kind in ("run", "exit"))
    history = [(item.key or item.nested_key[0], item.value_json) for r in records for item in r.history.item]
    return run, history, end.exit_code


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    home = tmp_path_factory.mktemp("sweep")
    command = ["train", "-m", *QUICK, "logger=wandb", "logger.entity=lab", "detector=none", "data.held_out=[9]"]
    command += [
        "model=exvdp,mcdropout",
        "recipe.vdp_steps=null",
        "data.test_share=0.05",
        "data.train_share=0.3",
        "data.size=16",
        "shift=noise,fgsm,held_out",
        f"store={home / 'store'}",
        f"hydra.sweep.dir={home / 'grid'}",
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home / "home"))
        run_cli(*command)
    return home, command


def test_two_models_by_three_shifts_train_twice_and_make_six_wandb_runs(sweep):
    home, _ = sweep
    runs, failed = find_runs(home / "grid")
    assert (len(runs), failed, len(list((home / "store").iterdir()))) == (6, {}, 2)
    ids = set()
    for run in runs:
        record, history, exit_code = wandb_run(run.folder)
        ids.add(record.run_id)
        config, logged = {item.key: json.loads(item.value_json) for item in record.config.update}, dict(history)
        assert (record.run_group, exit_code, config["model"]) == ("grid", 0, run.config["model"])
        assert [float(value) for key, value in history if key == "val/accuracy"] == [
            e["val/accuracy"] for e in run.record.history
        ]
        accuracy = run.metrics.query("set == 'test' and metric == 'accuracy'")["value"].item()
        assert float(logged["test/model/accuracy"]) == accuracy
        assert {"train/fit", "train/penalty", "figures/roc", "metrics"} <= set(logged)
        (table,) = run.folder.glob("wandb/offline-run-*/files/media/table/*.json")
        assert ["test", "model", "accuracy", accuracy, ""] in json.loads(table.read_text())["data"]
    assert len(ids) == 6
    assert not [path for path in (home / "home").rglob("*") if path.is_file() and "wandb" in str(path)]


def test_the_comparison_joins_each_models_jobs(sweep):
    summary = pd.read_csv(sweep[0] / "grid" / "comparison.csv")
    assert set(summary["variant"]) == {"exvdp", "mcdropout"} and summary["seeds"].max() == 1
    assert {"noise/snr=10", "fgsm/eps=0.1", "held_out"} <= set(summary["set"])


def test_a_sweep_that_is_started_again_does_only_what_is_left(sweep):
    home, command = sweep
    first, *_, last = (run.folder for run in find_runs(home / "grid")[0])
    written = (first / "scores.parquet").stat().st_mtime_ns
    (last / "run.json").unlink()
    for leftover in last.glob("wandb/offline-run-*/*.wandb"):
        leftover.unlink()
    run_cli(*command)
    assert (last / "run.json").exists() and (first / "scores.parquet").stat().st_mtime_ns == written


def test_the_wandb_report_is_built_with_the_real_library(sweep, monkeypatch, capsys):
    sent = []

    class Server:
        default_entity, client = "lab", type("Client", (), {"app_url": "https://wandb.invalid/"})
        _service_api = client

        def projects(self, entity):
            return []

        def create_project(self, name, entity):
            pass

    def execute_graphql(api, query, variables):
        if "spec" not in variables:
            return {"project": {"internalId": "p"}}
        sent.append(variables)
        project = {"name": variables["projectName"], "entityName": variables["entityName"]}
        return {
            "upsertView": {
                "view": {**variables, "id": "abc", "project": project, "spec": json.loads(variables["spec"])}
            }
        }

    monkeypatch.setattr(interface, "_get_api", Server)
    monkeypatch.setattr(interface, "execute_graphql", execute_graphql)
    run_cli("report", sweep[0] / "grid", "--wandb")
    (report,) = sent
    assert (report["entityName"], report["projectName"]) == ("lab", "misgiving")
    assert "| mcdropout | variance |" in report["spec"]
    assert all(run.record.wandb_id in report["spec"] for run in find_runs(sweep[0] / "grid")[0])
    assert "W&B report: https://wandb.invalid/" in capsys.readouterr().out


def test_a_failed_job_loses_no_other_and_seeds_are_averaged(small, capsys):
    grid = ["model=plain", "recipe.learning_rate=1e30,0.003", "seed=0,1", small]
    message = failure(capsys, "train", "-m", *BARE, "logger=wandb", *grid)
    assert re.search(r"the job plain_digits_seed1_\w+ failed: The loss became NaN", message)
    (folder,) = Path("outputs/sweeps").iterdir()
    runs, failed = find_runs(folder)
    assert [wandb_run(path)[2] for path in (*failed, *(run.folder for run in runs))] == [1, 1, 0, 0]
    assert wandb.run is None
    accuracies = [run.metrics.query("metric == 'accuracy' and set == 'test'")["value"].item() for run in runs]
    assert f"{np.mean(accuracies):.2%} ± {np.std(accuracies, ddof=1):.2%}" in (folder / "report.html").read_text(
        "utf-8"
    )


def test_the_wandb_sweep_file_speaks_hydra():
    sweep = yaml.safe_load((CONF / "sweep" / "wandb" / "learning_rate.yaml").read_text())
    assert sweep["command"][-1] == "${args_no_hyphens}" and (REPOSITORY / sweep["program"]).exists()
    chosen = [f"{key}={space.get('min') or space['values'][-1]}" for key, space in sweep["parameters"].items()]
    config = composed(*sweep["command"][3:-1], *chosen)
    assert (config.model.name, config.recipe.learning_rate, config.logger.mode) == ("envdp", 0.0003, "online")


def test_the_task_can_be_pickled():
    assert pickle.loads(pickle.dumps(task)) is task


def test_names_stay_text_and_a_report_needs_no_model(digits, tmp_path, drawing):
    names = np.array(["<script>alert(1)", "$x^$ & 猫", "=1+1"])
    write_class_folders(tmp_path / "images", digits[0][:90], names[digits[1][:90] % 3])
    np.savez(
        "site.npz",
        x=digits[0][90:180],
        y=names[digits[1][90:180] % 3],
        corruption=names[np.arange(90) % 3],
        risk=np.arange(90),
    )
    data = ["data=custom", "data.path=images", "shift=labelled", "shift.labelled.path=site.npz"]
    run_cli("train", *BARE, *data, "hydra.run.dir=run")
    page = Path("run/report.html").read_text("utf-8")
    assert (
        page.count("<script") == 1
        and "<script>alert" not in page
        and "&lt;script&gt;" in page
        and "http:" not in page
        and "https:" not in page
    )
    assert pd.read_parquet("run/scores.parquet")["data_risk"].max() == 89
    for gone in ("run/bundle", "run/figures", "run/report.html", "outputs", "images"):
        Path(gone).rename(f"{Path(gone).name}.gone")
    run_cli("report", "run")
    assert Path("run/report.html").read_text("utf-8") == page
    assert {path.suffix for path in Path("run/figures").iterdir()} == {".png", ".pdf"}
