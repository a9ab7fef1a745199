"""What release 4baff49 stored, and what its manual told users to write, keeps working."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from omegaconf import OmegaConf
from support import BARE, composed, metric, run_cli
from torch import nn

import misgiving

SETTINGS = """
    seed=1 warm_start=null store=elsewhere data.root=here data.download=false data.size=16 data.known=[0,1,2]
    data.held_out=[2] data.group=id data.group_pattern=null data.sample_rate=null data.seconds=null data.channels=null
    data.validation_share=0.3 data.test_share=0.1 data.split_seed=1 data.train_share=0.5 data.classes=null
    data.mirror=true data.family=mnist net.activation=elu net.dropout=0.2 monitor.flag_rate=0.1 monitor.reject_rate=0.02
    monitor.drift_rate=0.01 monitor.window=5 monitor.novelty=texture monitor.references=100 monitor.coreset=40
    monitor.layers=[penultimate] monitor.ablation=true statistical.sigmas=[0.1] statistical.confidence=0.9
    logger.project=mine logger.entity=null logger.group=null +trainer.gradient_clip_val=1 recipe.bfloat16=false
    recipe.batch_size=32 recipe.optimizer=adamw recipe.learning_rate=0.01 recipe.final_learning_rate=0.001
    recipe.schedule=quadratic recipe.weight_decay=0 recipe.variance_rate_factor=1 recipe.loss=elbo
    recipe.penalty_weight=0.1 recipe.penalty_by_fan_in=true recipe.init_deviation=0.05 recipe.init_variance=0.001
    recipe.shift=1 recipe.flip=false recipe.erase=0.1 recipe.warp=0 recipe.equalise=0 recipe.thresholds_from=val
"""
CHOICES = {
    "model": "exvdp unvdp envdp mcdropout bbb plain ensemble",
    "data": "digits mnist fashion_mnist cifar10 svhn speech_commands eeg custom",
    "net": "auto compact resnet9 resnet18 paper_mnist paper_cifar10 mlp audio audio_absolute eeg",
    "shift": "noise fgsm fgsm_targeted pgd mnist_c cifar10_c generated mnist fashion_mnist cifar10 svhn fsdd controls "
    "novel labelled held_out none",
    "detector": "all none entropy kl_uniform energy temperature odin dropout mahalanobis relative_mahalanobis knn vim "
    "trust_lapse signal_energy",
    "recipe": "default paper",
    "logger": "wandb none",
    "trainer": "default cpu",
}


def test_stored_bundles_streams_weights_and_runs_open(shared):
    done = subprocess.run([sys.executable, shared / "released" / "check.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("group", CHOICES)
def test_the_choices_compose(group):
    for choice in CHOICES[group].split():
        assert composed(f"{group}={choice}").seed == 0


def test_the_settings_are_taken_and_the_metrics_keep_their_names():
    run_cli("train", *BARE, *SETTINGS.split(), "shift=generated", "shift.generated.samples=2", "hydra.run.dir=run")
    assert misgiving.load("run").classes == ["0", "1"]
    assert 0.5 < metric("run", "generated", "novelty", "mistrust") <= 1
    columns = {"set", "id", "label", "prediction", "verdict", "risk", "novelty", "msp", "variance", "nll_msp"}
    assert columns | {"risk_without_layout", "risk_without_stress"} <= set(pd.read_parquet("run/scores.parquet"))


def test_the_recipe_can_still_describe_the_network(small):
    older = ["recipe.net=mlp", "recipe.width=0.01", "recipe.activation=elu", "recipe.dropout=0.3"]
    run_cli("train", *(setting for setting in BARE if "width" not in setting), small, *older, "hydra.run.dir=run")
    net = OmegaConf.load("run/config.yaml").net
    assert (net.name, net.activation, net.dropout, net.width) == ("mlp", "elu", 0.3, 0.01)


def test_the_calls_keep_their_arguments():
    from misgiving.detectors import Detector, Reference  # noqa: F401
    from misgiving.models import Plain  # noqa: F401
    from misgiving.models.base import Objective  # noqa: F401
    from misgiving.nn import expected_cross_entropy, kl_divergence, predictive_variance  # noqa: F401

    model = nn.Sequential(nn.Conv1d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(32, 2))
    x, y = torch.randn(600, 1, 10), torch.arange(200) % 2
    rates = {"flag_rate": 0.1, "reject_rate": 0.02, "drift_rate": 0.01, "window": 5}
    options = {"layers": ["1", "penultimate"], "classes": ["a", "b"], "novelty": "texture", "references": 100}
    loaders = {"train_loader": [(x[:200], y, list(range(200)))], "val_loader": [(x[200:400], y)]}
    monitor = misgiving.Monitor.fit(model=model, **loaders, **rates, **options, coreset=0.2)
    monitor.calibrate(loader=x[400:], sample_rate=None, **rates)
    monitor.save(folder="bundle")
    monitor.stream().save(path="stream.json")
    stream = misgiving.load(folder="bundle", model=model).stream(resume="stream.json")
    table = pd.DataFrame(stream.update(batch=x[:9].numpy()).columns())
    assert list(table)[:7] == ["prediction", "risk", "novelty", "verdict", "reason", "drift", "mistrust"]
    np.testing.assert_allclose(table["risk"], monitor.assess(batch=x[:9], sample_rate=None).risk)
    assert misgiving.Waveforms("eeg", (2, 1000), 200, ["C3", "C4"]).channels == ["C3", "C4"]
    assert misgiving.Waveforms(kind="audio", shape=(1, 16000), sample_rate=16000).sample_rate == 16000
