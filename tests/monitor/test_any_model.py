"""Models and inputs as users really have them."""

import numpy as np
import pytest
import torch
from support import extractor_for
from torch import nn

import misgiving
from misgiving import Monitor, Outputs
from misgiving.errors import DataError


class Wrapped(nn.Module):
    def __init__(self, classes, before=lambda x: x, after=lambda logits: logits):
        super().__init__()
        self.conv, self.head, self.before, self.after = nn.Conv2d(3, 6, 3), nn.Linear(6, classes), before, after

    def forward(self, x):
        return self.after(self.head(nn.functional.adaptive_avg_pool2d(self.conv(self.before(x)).relu(), 1).squeeze()))


def fitted(model, images=lambda: torch.rand(120, 3, 8, 8), ids=()):
    labels = torch.arange(120) % 2
    return Monitor.fit(model, [(images(), labels, *ids)], [(images(), labels)])


def test_a_lone_logit_in_the_unit_interval_is_no_probability_and_squeeze_does_no_harm():
    model, x = Wrapped(1, after=torch.squeeze), torch.rand(4, 3, 8, 8)
    nn.init.zeros_(model.head.weight)
    nn.init.constant_(model.head.bias, 0.3)
    assert fitted(model).assess(x[:1]).prediction.tolist() == [1]
    model.after = torch.sigmoid
    assert fitted(model).assess(x).prediction.tolist() == [1] * 4


@pytest.mark.parametrize(("classes", "last"), [(3, nn.Softmax(1)), (3, nn.LogSoftmax(1)), (1, nn.Sigmoid())])
@pytest.mark.parametrize("rule", ["first_order", "exvdp"])
def test_a_final_softmax_or_sigmoid_does_not_change_the_variance(classes, last, rule):
    model, x, variances = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, classes)), torch.randn(6, 4), []
    for network in (model, nn.Sequential(model, last)):
        variances.append(extractor_for(misgiving.convert(network, rule), x)(x).variance)
    assert (variances[0] > 0).all()
    torch.testing.assert_close(*variances, rtol=1e-3, atol=0)


def test_probabilities_from_elsewhere_are_not_taken_for_logits():
    logits = torch.randn(5, 3)
    torch.testing.assert_close(
        *(Outputs.of(logits, given).log_odds for given in (logits, logits.softmax(1))), rtol=1e-4, atol=1e-5
    )


def test_batches_in_other_forms():
    monitor, x = fitted(Wrapped(2), ids=[torch.arange(120) + 9000]), torch.rand(4, 3, 8, 8)
    expected = monitor.assess(x).novelty
    for same in (list(x), x.flip(1).numpy()[:, ::-1]):
        np.testing.assert_allclose(monitor.assess(same).novelty, expected)
    assert monitor.assess(torch.rand(2, 3, 12, 10)).risk.shape == (2,)
    assert monitor.assess(x * 0.01 + 0.5).cause[0] == "changed_appearance"
    assert int(monitor.assess(x.round()).columns()["nearest_1"][0]) >= 9000
    with pytest.raises(DataError, match="batches of shape"):
        monitor.assess(x.movedim(1, -1))


def test_a_model_that_takes_bytes_refuses_floats():
    monitor = fitted(
        Wrapped(2, before=lambda x: x / 255), lambda: torch.randint(256, (120, 3, 8, 8), dtype=torch.uint8)
    )
    with pytest.raises(DataError, match="unknown scale"):
        monitor.assess(torch.rand(2, 3, 8, 8))


@pytest.mark.parametrize("shape", [(28, 28), (28, 28, 1), (28, 28, 3), (40, 30, 4)])
def test_one_image_gives_one_result(trained_run, shape):
    monitor, image = misgiving.load(trained_run), np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    assert monitor.assess(image).novelty.tolist() == monitor.assess(image[None]).novelty.tolist()
    assert len(monitor.assess([image, np.zeros((9, 9), np.uint8)])) == 2


def test_a_network_for_signals(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    model = nn.Sequential(nn.Conv1d(2, 4, 5), nn.ReLU(), nn.AdaptiveAvgPool1d(3), nn.Flatten(), nn.Linear(12, 2))
    fitted(model, lambda: torch.randn(120, 2, 300)).save("~/bundle")
    hum = torch.arange(300.0).mul(0.1).sin().expand(3, 2, -1)
    assert misgiving.load(tmp_path / "bundle", model).assess(hum).verdict.tolist() == ["reject"] * 3
