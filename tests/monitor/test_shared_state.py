"""The monitor, the user's model and other threads and processes leave each other alone."""

import copy
import io
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from architectures import mlp
from filelock import FileLock
from support import assert_same, failure, png, run_cli
from torch import nn
from toys import Toy, fitted, layers, loader, points

import misgiving
from misgiving.errors import ModelError
from misgiving.networks import Blueprint


def monitored(model, x):
    labels = copy.deepcopy(model).eval()(x[:150])
    labels = getattr(labels, "logits", labels.mean if isinstance(labels, misgiving.nn.Moments) else labels).argmax(1)
    return misgiving.Monitor.fit(model, [(x[:150], labels)], x[150:])


@pytest.mark.parametrize("method", ["plain", "envdp", "mcdropout", "bbb"])
def test_threads_leave_a_model_in_train_mode_as_it_was(method):
    options = {"samples": 2} if method in ("mcdropout", "bbb") else {}
    model = Blueprint(method, "compact", (1, 8, 8), 3, dropout=0.2, width=0.1, options=options).build()
    x, before = torch.rand(300, 1, 8, 8), copy.deepcopy(model.state_dict())
    monitor, batches = monitored(model, x), list(x[:64].split(2))
    with ThreadPoolExecutor(8) as threads:
        for found, batch in zip(threads.map(monitor.assess, batches), batches, strict=True):
            assert_same(found, monitor.assess(batch))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert all(module.training and not module._forward_hooks for module in model.modules())


def step(model):
    model(points()[0]).square().sum().backward()
    torch.optim.SGD(model.parameters(), 1e-4).step()


@pytest.mark.parametrize(
    "change",
    [
        step,
        lambda model: model.head.weight.data.mul_(1.01),
        lambda model: setattr(model.head.weight, "data", torch.ones(3, 8)),
        lambda model: setattr(model, "head", nn.Linear(8, 3)),
        lambda model: model.load_state_dict({name: x + 1 for name, x in model.state_dict().items()}),
        nn.Module.half,
    ],
)
def test_weights_that_change_after_the_fit_are_refused(change):
    monitor = fitted(model := Toy())
    change(model)
    for use in (lambda: monitor.assess(points(3)[0]), lambda: monitor.save("bundle")):
        with pytest.raises(ModelError, match="weights have changed"):
            use()


def test_the_same_weights_in_another_place_are_followed():
    monitor, x = fitted(model := Toy()), points(9)[0]
    expected = monitor.assess(x)
    model.body, model.head = layers()
    assert_same(monitor.assess(x), expected)
    assert monitor.scorer.extractor.model.head.weight is model.head.weight


def test_the_callers_modes_change_nothing():
    x, model = torch.randn(300, 6), mlp().eval()
    expected = monitored(model, x).assess(x[:9])
    for mode in (torch.inference_mode, lambda: torch.autocast("cpu")):
        labelled = [(x[:150], model(x[:150]).argmax(1))]
        with mode():
            assert_same(misgiving.Monitor.fit(model, labelled, x[150:].clone()).assess(x[:9].clone()), expected)


def test_a_monitor_can_be_sent_to_another_process():
    monitor, x = fitted(nn.Sequential(*layers())), points(9)[0]
    assert_same(pickle.loads(pickle.dumps(monitor)).assess(x), monitor.assess(x))


def test_a_stream_follows_a_new_calibration():
    def site(count):
        return points(count)[0] + 4 * torch.eye(8)[7]

    stream = (monitor := fitted(Toy())).stream()
    assert stream.update(site(200)).drift.mean() > 0.5
    monitor.calibrate(loader(site(500)))
    assert stream.update(site(200)).drift.mean() < 0.05
    stream.save("state.json")
    np.testing.assert_array_equal(monitor.stream("state.json").update(x := site(5)).mistrust, stream.update(x).mistrust)


@pytest.fixture
def live(trained_run, digits, monkeypatch):
    Path("a.png").write_bytes(png(digits[0][0]))

    def arguments(output):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a.png\n")))
        return "monitor", trained_run, "--state", "state.csv", "-o", output

    return arguments


def test_a_stream_keeps_its_state_and_its_output_to_itself(live, capsys):
    assert "a file of its own" in failure(capsys, *live("./state.csv"))
    with FileLock(".state.csv.lock"):
        assert "Another process" in failure(capsys, *live("log.csv"))
    run_cli(*live("log.csv"))
    Path("other.csv").write_text("name,price\ntea,3\n")
    assert "not this stream's output" in failure(capsys, *live("other.csv"))
    assert Path("other.csv").read_text() == "name,price\ntea,3\n"


def test_a_log_of_the_first_release_goes_on_in_its_own_columns(live):
    run_cli(*live("log.csv"))
    pd.read_csv("log.csv").loc[:, :"mistrust"].to_csv("log.csv", index=False)
    run_cli(*live("log.csv"))
    assert pd.read_csv("log.csv")["id"].tolist() == ["a.png"] * 2 and "confidence" not in Path("log.csv").read_text()
