"""A CUDA device gives the answers of the CPU. These tests need one, and have not yet run on any."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from architectures import ARCHITECTURES, own_logits
from support import QUICK, assert_same, relative_error, run_cli, scored

import misgiving
from misgiving.networks import Blueprint
from misgiving.nn import expected_cross_entropy, gaussian_nll
from misgiving.nn.precision import without_tf32

DEVICE = "cuda"
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def labelled(architecture, model, count):
    inputs = architecture.inputs(count)
    return [(inputs, own_logits(model, inputs).argmax(1))]


@pytest.mark.parametrize("rule", ["first_order", "exvdp", "unvdp", "envdp"])
def test_variances_and_gradients(rule):
    bayesian = misgiving.convert(Blueprint("plain", "compact", (1, 28, 28), 10, width=0.25).build().eval(), rule)
    x, y, answers = torch.rand(8, 1, 28, 28), torch.arange(8), []
    for device in ("cpu", DEVICE):
        network = deepcopy(bayesian).to(device)
        with without_tf32():
            logits = network(x.to(device))
            (expected_cross_entropy(logits, y.to(device)) + gaussian_nll(logits, y.to(device))).backward()
            gradient = torch.cat([weight.grad.flatten() for weight in network.parameters() if weight.grad is not None])
            answers.append([logits.mean.cpu(), logits.variance.cpu(), gradient.cpu()])
    for expected, found in zip(*answers, strict=True):
        assert relative_error(found, expected) < 2e-3


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_monitor_fitted_on_the_device(name):
    architecture = ARCHITECTURES[name]
    model, x = architecture.build(), architecture.inputs(5)
    if isinstance(model, torch.nn.DataParallel):
        model = model.module.cpu()
    train, val = (labelled(architecture, model, 100) for _ in range(2))
    monitor = misgiving.Monitor.fit(deepcopy(model).to(DEVICE), train, val)
    monitor.save("bundle")
    assert_same(monitor.assess(x), misgiving.load("bundle", model).assess(x))


@pytest.mark.parametrize("layers", ["all", "last"])
@pytest.mark.parametrize("name", ["timm resnet", "timm vit", "mlp"])
def test_a_laplace_posterior(name, layers):
    architecture = ARCHITECTURES[name]
    model, x, variances = architecture.build(), architecture.inputs(5), []
    train = labelled(architecture, model, 100)
    for device in ("cpu", DEVICE):
        posterior = misgiving.laplace(deepcopy(model).to(device), train, layers=layers, prior_precision=1, exact=True)
        with without_tf32():
            variances.append(posterior(x.to(device)).variance.cpu())
    assert relative_error(variances[1], variances[0]) < 2e-3


@pytest.mark.parametrize(
    "model", ["plain", "exvdp", "unvdp", "envdp", "first_order", "laplace", "mcdropout", "bbb", "ensemble"]
)
def test_a_run_trains_there_and_its_bundle_scores_anywhere(model, digits):
    x, y = (values[digits[1] < 8] for values in digits)  # the default data holds out the other two
    np.savez("digits.npz", x=x[:1500], y=y[:1500])
    np.savez("few.npz", x=x[-20:])
    settings = [f"model={model}", f"trainer.accelerator={DEVICE}", "recipe.epochs=6", "net.width=0.25"]
    run_cli(
        "train",
        *QUICK,
        *settings,
        "data.path=digits.npz",
        "data.held_out=[]",
        "shift=[noise,fgsm]",
        "hydra.run.dir=run",
    )
    here, there = (scored("run", "few.npz", "score", "--device", device) for device in ("cpu", DEVICE))
    assert (there["prediction"] == y[-20:]).mean() >= 0.7
    assert (here["prediction"] == there["prediction"]).all()
    np.testing.assert_allclose(there["risk"], here["risk"], rtol=1e-2, atol=1e-4)
