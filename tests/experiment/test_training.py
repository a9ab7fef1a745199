import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from omegaconf import OmegaConf
from sklearn.metrics import recall_score
from support import BARE, QUICK, composed, config_of, failure, metric, run_cli, trained, weights_of

from misgiving.cli.train import CONF
from misgiving.experiment import training
from misgiving.experiment.planning import make_plan
from misgiving.models import Method

THREE_SMALL_DIGITS = ["data.size=16", "data.known=[0,1,2]", "data.held_out=[]"]
FOR_SIGNALS = (
    "audio",
    "audio_absolute",
    "eeg",
    "speech_commands",
    "fsdd",
    "controls",
    "signal_energy",
)  # see tests/signals


def options(group):
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


@pytest.mark.parametrize("recipe", options("recipe"))
@pytest.mark.parametrize("model", options("model"))
def test_every_model_learns_under_every_recipe(model, recipe):
    schedule = [f"recipe.epochs={6 if recipe == 'paper' else 3}", "recipe.vdp_steps=null"]
    _, history = trained(f"model={model}", f"recipe={recipe}", "net.width=0.25", *schedule, *THREE_SMALL_DIGITS)
    assert history[-1]["train/loss"] < history[0]["train/loss"]
    assert history[-1]["val/accuracy"] > 0.85 or (
        recipe == "paper" and model.endswith(("vdp", "first_order"))
    )  # that loss starts slowly
    assert (history[-1]["train/penalty"] > 0) == (model in ("exvdp", "unvdp", "envdp", "first_order", "bbb"))


@pytest.mark.parametrize("model", options("model"))
def test_resnet18_trains_with_every_model(model, small):
    module, history = trained(f"model={model}", "net=resnet18", "net.width=0.125", "recipe.vdp_steps=null", small)
    assert module.blueprint.net == "resnet18" and history[1]["train/fit"] < history[0]["train/fit"]


@pytest.mark.parametrize(
    "choice",
    [
        f"{group}={name}"
        for group in ("net", "data", "shift", "detector", "trainer", "logger")
        for name in options(group)
        if name not in (*FOR_SIGNALS, "own", "pretrained")  # those two need a source, and have their own tests
    ],
)
def test_every_config_file_composes_and_is_used(choice, small):
    group, name = choice.split("=")
    settings = OmegaConf.load(CONF / "shift" / f"{name}.yaml").get(name, {}) if group == "shift" else {}
    own_path = [f"shift.{name}.path=small.npz"] if "path" in list(settings) else []
    config = config_of("shift=none", choice, small, *own_path)
    splits = training.load_splits(config)
    plan, module = make_plan(config, splits, []), training.build_module(config, splits)
    assert {source.shift for source in plan.sets} >= set(config.get("shift", {}))
    assert [detector.name for detector in plan.detectors] == [
        name for name in config.get("detector", {}) if name not in FOR_SIGNALS
    ]
    assert module.test_step(plan.sets[1].batch(slice(0, 9), splits.classes), 0).shape[1:] == (1, 16, 16)


def test_the_paper_recipe_resolves_as_published():
    def published(*overrides):
        config = composed("recipe=paper", *overrides)
        return (
            config.net.name,
            config.net.activation,
            config.net.dropout,
            config.recipe.epochs,
            config.recipe.learning_rate,
        )

    assert published("data=mnist", "model=exvdp") == ("paper_mnist", "relu", 0, 20, 1e-3)
    assert published("data=mnist", "model=envdp") == ("paper_mnist", "elu", 0, 20, 1e-3)
    assert published("data=mnist", "model=mcdropout") == ("paper_mnist", "relu", 0.1, 20, 1e-3)
    assert published("data=mnist", "model=bbb") == ("mlp", "relu", 0, 20, 1e-3)
    assert published("data=cifar10", "model=bbb") == ("paper_cifar10", "elu", 0.2, 500, 2e-4)


def test_the_penalty_does_not_depend_on_the_batch_size(small):
    config = config_of(small)
    module = training.build_module(config, training.load_splits(config))
    penalties = [
        module.objective(torch.rand(size, 1, 16, 16), torch.zeros(size, dtype=torch.long)).penalty for size in (2, 50)
    ]
    assert penalties[0] == penalties[1] > 0


def test_weights_are_reused_only_while_config_and_data_stand(small, digits):
    def stored_after(*overrides):
        trained(small, "model=plain", *overrides)
        return len(list(Path("outputs/store").iterdir()))

    assert stored_after() == stored_after("shift=noise", "detector=knn", "monitor.window=20") == 1
    assert [stored_after(change) for change in ("seed=1", "recipe.learning_rate=0.02", "trainer.max_steps=2")] == [
        2,
        3,
        4,
    ]
    np.savez("small.npz", x=digits[0][:300, 6:22, 6:22] // 2, y=digits[1][:300])
    assert stored_after() == 5


def test_the_three_rules_start_from_one_plain_network_and_learn_their_variances(capsys):
    _, plain = trained("model=plain")
    for rule in ("exvdp", "unvdp", "envdp"):
        module, history = trained(f"model={rule}")
        assert history[:2] == plain and history[2]["epoch"] == 3 and history[2]["train/penalty"] > 0
        assert history[2]["val/accuracy"] > plain[-1]["val/accuracy"] - 0.02
        assert all(p.std() > 0 for name, p in module.named_parameters() if name.endswith("rho"))
    assert capsys.readouterr().err.count("Training plain") == 1


def spoil_step(monkeypatch, step, spoil):
    original = Method.training_step

    def training_step(self, batch, index):
        return original(self, (spoil(batch[0]), batch[1]) if self.global_step + 1 == step else batch, index)

    monkeypatch.setattr(Method, "training_step", training_step)


def test_a_nan_loss_stops_and_a_resumed_run_ends_where_an_undisturbed_one_does(small, monkeypatch, capsys):
    settings = [small, "model=bbb", "recipe.shift=2", "recipe.batch_size=40"]
    undisturbed, history = trained(*settings, "store=elsewhere")
    with monkeypatch.context() as patch:
        spoil_step(patch, 5, lambda x: x * torch.nan)
        message = failure(capsys, "train", *BARE, *settings)
    (checkpoint,) = Path("outputs/store").glob("*/last.ckpt")
    assert "NaN or infinite at step 5" in message and str(checkpoint) in message
    assert all(value.isfinite().all() for value in torch.load(checkpoint, weights_only=True)["state_dict"].values())
    resumed, resumed_history = trained(*settings)
    assert "Resuming" in capsys.readouterr().err
    torch.testing.assert_close(resumed.state_dict(), undisturbed.state_dict(), rtol=0, atol=0)
    assert resumed_history == history


def test_a_terminated_run_does_not_report_success(small, monkeypatch, capsys):
    spoil_step(monkeypatch, 2, lambda x: signal.raise_signal(signal.SIGTERM) or x)
    failure(capsys, "train", *BARE, small)
    assert not list(Path("outputs/store").glob("*/*.safetensors"))


def test_a_seed_repeats_a_run(small):
    for name in ("a", "b"):
        run_cli("train", *BARE, small, "model=mcdropout", "shift=noise", f"store={name}_store", f"hydra.run.dir={name}")
    pd.testing.assert_frame_equal(
        pd.read_parquet("a/scores.parquet"), pd.read_parquet("b/scores.parquet"), check_exact=True
    )


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["modle=envdp"], "Did you mean model?"),
        (["model=envpd"], "Did you mean model=envdp?"),
        (["recipe.epoch=3"], "Did you mean recipe.epochs?"),
        (["epochs=3"], "Did you mean recipe.epochs?"),
        (["model.draws=3"], "only with model=envdp"),
        (["recipe.epochs=many"], "epochs"),
        (["recipe.loss=elbow"], "elbow"),
        (["net.activation=rleu"], "rleu"),
        (["+model.smaples=3"], "smaples"),
        (["trainer.precision=17"], "trainer"),
        (["monitor.layers=[conv9]"], "conv9"),
        (["monitor.reject_rate=0.0001"], "needs at least 9999"),
        (["monitor.window=ten"], "window"),
        (["monitor.references=lots"], "references"),
        (["statistical.confidence=99"], "confidence"),
        (["seed=first"], "seed"),
        (["model=mcdropout", "net.dropout=0"], "needs a network with dropout"),
        (["data=custom"], "data.path"),
        (["data=mnist"], "MNIST is not in"),
        (["data.path=/nö such (folder)"], "/nö such (folder) does not exist"),
        (["shift=mnist_c"], "Put the folder mnist_c/"),
        (["shift=noise", "shift.noise.snr=[a]"], "Levels"),
        (["shift=novel"], "shift.novel.path"),
        (["shift=fgsm", "shift.fgsm.levels=[-1]"], "Levels"),
    ],
)
def test_mistakes_end_with_their_cause_before_training(overrides, cause, capsys):
    assert cause in failure(capsys, "train", *BARE, *overrides)
    assert not list(Path("outputs/store").glob("*/*.safetensors"))


def test_a_missing_part_of_the_default_suite_is_named_and_left_out(small, capsys):
    run_cli("train", *QUICK, "data=mnist", small, "model=plain", "detector=none", "hydra.run.dir=run")
    for text in (capsys.readouterr().out, Path("run/report.html").read_text("utf-8")):
        assert "The shift mnist_c is missing" in text and "The shift fashion_mnist is missing" in text
    assert json.loads(Path("run/run.json").read_text())["rates"]["reject_rate"] > 0.01
    assert metric("run", "pgd/eps=0.1", "model", "count") == 60


def test_a_used_folder_keeps_its_earlier_results(small):
    for seed in (0, 1):
        run_cli("train", *BARE, small, f"seed={seed}", "hydra.run.dir=run")
    (earlier,) = Path("run/earlier").iterdir()
    assert weights_of(earlier) != weights_of("run")


def test_evaluate_adds_shifts_without_training(trained_run, capsys):
    run_cli(
        "evaluate",
        trained_run,
        "shift=pgd",
        "shift.pgd.samples=20",
        "detector=knn",
        "detector.knn.k=3",
        "logger=none",
        "hydra.run.dir=more",
    )
    assert not Path("outputs/store").exists()
    assert metric("more", "test", "variance", "mean") == metric(trained_run, "test", "variance", "mean")
    assert metric("more", "test", "knn", "mean") < metric(trained_run, "test", "knn", "mean")
    assert metric("more", "pgd/eps=0.1", "model", "count") == 20
    assert "belongs to training" in failure(capsys, "evaluate", trained_run, "recipe.epochs=5")


def test_a_warm_start_begins_where_the_other_run_ended(trained_run):
    start = [f"warm_start={trained_run}", "recipe.learning_rate=1e-9", "recipe.epochs=1"]
    run_cli("train", *BARE, "model=unvdp", *start, "hydra.run.dir=warm")
    assert metric("warm", "test", "model", "accuracy") == pytest.approx(
        metric(trained_run, "test", "model", "accuracy"), abs=0.01
    )


def test_a_comparison_keeps_different_models_and_test_sets_apart(digits):
    for name, start in (("one", 300), ("two", 400)):
        (x, y), test = digits, slice(start, start + 100)
        np.savez(f"{name}.npz", x_train=x[:300], y_train=y[:300], x_test=x[test], y_test=y[test])
        run_cli("train", *BARE, f"data.path={name}.npz", f"hydra.run.dir=runs/{name}")
    novel = ["shift=novel", "shift.novel.path=two.npz"]
    run_cli("train", *BARE, "data.path=one.npz", *novel, "warm_start=runs/one", "hydra.run.dir=warm")
    run_cli("evaluate", "warm", "hydra.run.dir=runs/again")
    run_cli("report", "runs")
    assert pd.read_csv("runs/comparison.csv")["variant"].nunique() == 3
    assert metric("runs/again", "novel", "msp", "auroc") == metric("warm", "novel", "msp", "auroc")
    assert not Path("runs/again/wandb").exists()


def test_each_class_has_its_recall(trained_run):
    test = pd.read_parquet(trained_run / "scores.parquet").query("set == 'test'")
    expected = recall_score(test["label"].astype(int), test["prediction"].astype(int), average=None)
    assert [metric(trained_run, "test", "model", f"recall/{digit}") for digit in range(8)] == pytest.approx(expected)
    assert metric(trained_run, "test", "model", "lowest_recall") == pytest.approx(expected.min())


@pytest.mark.parametrize("choice", ["data=digits", "data=mnist", "sweep=paper_cifar10_taught"])
def test_the_settings_can_be_shown_resolved(choice, capsys):
    run_cli("train", choice, "--cfg", "job", "--resolve")
    shown = capsys.readouterr().out
    assert "held_out" in shown and "${" not in shown
