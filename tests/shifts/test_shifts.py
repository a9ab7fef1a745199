import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from misgiving.data.chunks import array_part
from misgiving.data.settings import DataSettings
from misgiving.data.splits import make_splits
from misgiving.inputs import Images
from misgiving.inputs.image_corruptions import CORRUPTIONS
from misgiving.networks import Blueprint
from misgiving.networks.blueprint import METHODS
from misgiving.nn import logits_of
from misgiving.shifts import GaussianNoise, GeneratedCorruptions
from misgiving.shifts.attacks import attack


@pytest.fixture(scope="module")
def splits(digits):
    return make_splits(
        {"all": array_part("digits", digits[0][:500], digits[1][:500])}, Images, DataSettings(validation_share=0.2)
    )


@pytest.mark.parametrize("method", [name for name in METHODS if name != "laplace"])
@pytest.mark.parametrize(("steps", "towards"), [(1, False), (1, True), (4, False)])
def test_attacks_work_within_their_budget_and_leave_the_model_alone(method, steps, towards):
    network = Blueprint(method, "paper_cifar10", (3, 8, 8), 4, "elu", dropout=0.1, width=0.25).build()
    for _ in range(20):
        network(torch.rand(8, 3, 8, 8))
    before = copy.deepcopy(network.state_dict())
    with torch.inference_mode():  # as Lightning tests by default
        x, y = torch.rand(6, 3, 8, 8).mul(1.4).sub(0.2).clamp(0, 1), torch.arange(6) % 4
        moved = attack(network, Images(x.shape[1:]), x, y, 0.01, steps, towards)
    assert network.training and all(parameter.grad is None for parameter in network.parameters())
    torch.testing.assert_close(network.state_dict(), before)
    assert 0.009 < (moved - x).abs().max() <= 0.01 + 1e-7 and moved.min() >= 0 and moved.max() <= 1
    with torch.no_grad():
        clean, attacked = (F.cross_entropy(logits_of(network.eval()(z)), y, reduction="none") for z in (x, moved))
    assert ((attacked < clean) == towards).all()


def test_fgsm_is_the_textbook_one_and_survives_saturation():
    network, x = (
        torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(16, 3)),
        torch.rand(5, 1, 4, 4, requires_grad=True),
    )
    y = network(x).argmax(1)
    (gradient,) = torch.autograd.grad(F.cross_entropy(network(x), y), x)
    torch.testing.assert_close(
        attack(network, Images(x.shape[1:]), x.detach(), y, 0.1), (x + 0.1 * gradient.sign()).clamp(0, 1)
    )
    for parameter in network.parameters():
        parameter.data *= 1e5
    assert (attack(network, Images(x.shape[1:]), x.detach(), y, 0.1) != x).all()


def test_noise_has_the_stated_strength_and_is_not_clipped(splits):
    (by_snr,), (by_sigma,) = (
        shift.sets("noise", splits, None) for shift in (GaussianNoise([10]), GaussianNoise([], [0.3]))
    )
    batch = by_snr.batch(slice(0, 100), splits.classes)
    noise = batch.inputs_for(None) - batch.x
    assert float(
        10 * (batch.x.square().sum((1, 2, 3)) / noise.square().sum((1, 2, 3))).log10().mean()
    ) == pytest.approx(10, abs=0.1)
    noisy = by_sigma.batch(slice(0, 100), splits.classes).inputs_for(None)
    assert float((noisy - batch.x).std()) == pytest.approx(0.3, rel=0.02) and noisy.min() < 0


def test_generated_corruptions_repeat_and_grow_with_severity(splits):
    first, again = (GeneratedCorruptions(100).sets("generated", splits, None)[0].examples for _ in range(2))
    assert first.fingerprint == again.fingerprint and "generated" in first.origin
    place = {name: row for row, name in enumerate(splits.test.ids)}
    clean = splits.test[np.array([place[name] for name in first.ids])]
    assert (clean.labels == first.labels).all()
    change = (first.read().float() - clean.read()).square().view(len(CORRUPTIONS), 5, -1).mean(2)
    assert (change[:, 0] > 0).all() and (change[:, 2] > change[:, 0]).all() and (change[:, 4] > change[:, 2]).all()
