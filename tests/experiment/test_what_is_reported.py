"""Experiments that once reported something other than what ran."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from safetensors.torch import load_file
from support import BARE, QUICK, REPOSITORY, metric, png, run_cli
from torch import nn

import misgiving
from misgiving.errors import BundleError
from misgiving.experiment.provenance import users_code
from misgiving.experiment.tracking import _logged
from misgiving.networks import Blueprint
from misgiving.report.study import Study
from misgiving.report.trust import generalisation
from misgiving.runs import Run

METHOD = """
from misgiving.models import Plain
from torch import nn

class Changed(Plain):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.classifier.act1 = nn.Tanh()

    def objective(self, x, y):
        from my_losses import loss
        return loss(self.run(x).float(), y)
"""
LOSS = """
import torch.nn.functional as F
from misgiving.models.base import Objective

TEACHER = "teacher.pt"

def loss(logits, y):
    return Objective(F.cross_entropy(logits, y, label_smoothing={}))
"""


def test_the_run_gives_the_verdicts_of_the_bundles_guard_and_a_row_for_each_detector(small):
    second = ["+detector.wide._target_=misgiving.detectors.KNN", "+detector.wide.k=30"]
    arguments = ["train", *QUICK, small, "model=plain", "shift=[noise,held_out]", "shift.noise.snr=[30,0]", *second]
    for clip in (True, False):
        run_cli(*arguments, "detector=knn", "scores_only=true", f"shift.noise.clip={clip}", f"hydra.run.dir={clip}")
    assert metric("True", "noise/snr=30", "monitor", "accepted") > 0.5
    assert metric("False", "noise/snr=0", "monitor", "rejected") == 1
    scores = Run(Path("True")).scores
    assert (scores["wide"] > scores["knn"]).all()
    clean = scores.query("set == 'test' and verdict == 'accept'")
    assert metric("True", "test", "monitor", "accepted_count") == len(clean)
    assert metric("True", "test", "monitor", "accepted_error") == pytest.approx(
        (clean.label != clean.prediction).mean()
    )
    assert metric("True", "near_novel", "knn", "auroc") == metric("True", "held_out", "knn", "auroc")
    goal = yaml.safe_load((REPOSITORY / "sweeps/wandb/learning_rate.yaml").read_text())["metric"]["name"].split("/")
    assert goal[0] == "val"
    assert 0 <= metric("True", *goal) <= 0.5


def test_an_edited_import_makes_another_model_and_a_changed_network_is_not_rebuilt(small, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    Path("my_method.py").write_text(METHOD)
    for seed, smoothing in enumerate((0.0, 0.25)):
        Path("my_losses.py").write_text(LOSS.format(smoothing))
        sys.modules.pop("my_losses", None)
        options = ["model=plain", "model._target_=my_method.Changed", f"seed={seed}", f"hydra.run.dir={seed}"]
        run_cli("train", *BARE, small, *options, f"scores_only={not seed}")
    assert len(Study([Run(Path("0")), Run(Path("1"))]).variants) == 2
    before = users_code("my_method", {})
    Path("teacher.pt").write_bytes(b"weights")
    assert users_code("my_method", {}) != before

    with pytest.raises(BundleError, match="needs it"):
        misgiving.load("1")
    config = Run(Path("1")).config["net"]
    network = Blueprint("plain", config["name"], (1, 16, 16), 8, dropout=0.1, width=config["width"]).build()
    network.act1 = nn.Tanh()
    network.load_state_dict(load_file("1/bundle/weights.safetensors"))
    tested = Run(Path("1")).scores
    images = torch.from_numpy(np.load("small.npz")["x"][tested["id"].astype(int)])
    np.testing.assert_allclose(misgiving.load("1", model=network).assess(images).risk, tested["risk"], rtol=1e-3)


def test_seeds_with_different_detectors_are_compared(trained_run):
    runs = [Run(trained_run) for _ in range(6)]
    for index, run in enumerate(runs):
        config = run.config | {"seed": index % 2, "warm_start": None, "net": {"name": index // 2}}
        vars(run)["record"] = run.record.model_copy(update={"config": config})
        metrics = run.metrics.assign(value=run.metrics["value"] - index / 100)
        vars(run)["metrics"] = metrics[(metrics["detector"] != "knn") | (index != 1)]
    table = next(generalisation(Study(runs)))
    assert pd.DataFrame(table.rows).set_index(0)[1][["msp", "knn"]].tolist() == ["6", "5"]


def test_a_wandb_sweeps_model_does_not_replace_the_models_settings(monkeypatch):
    monkeypatch.setenv("WANDB_SWEEP_ID", "abc")
    assert _logged({"seed": 1, "model": {"draws": 8}}) == {"seed": 1, "model.draws": 8}


def test_a_parquet_files_own_splits_and_a_share_of_held_out_classes(digits):
    rows = np.flatnonzero(digits[1] < 4)[:200]
    table = {"image": [png(image) for image in digits[0][rows]], "x": rows, "y": rows % 2, "category": digits[1][rows]}
    pd.DataFrame(table | {"split": ["train"] * 150 + ["Test"] * 50}).to_parquet("images.parquet")
    data = ["data=custom", "data.path=images.parquet", "data.held_out=0.3"]
    run_cli("train", *BARE, *data, "model=plain", "scores_only=true", "hydra.run.dir=run")
    run = Run(Path("run"))
    assert len(run.record.classes) == 3 and run.scores["id"].astype(int).min() >= 150
