import numpy as np
import pytest
import torch
from backbones import save_timm
from sklearn.metrics import roc_auc_score
from support import assert_same
from torch import nn

import misgiving
from misgiving import Monitor
from misgiving.errors import ConfigError
from misgiving.networks.backbone import ImageBackbone

MEAN, DEVIATION = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1), torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return save_timm(tmp_path_factory.mktemp("witness") / "timm")


@pytest.fixture(scope="module")
def case(digits):
    """Colour digits, and a linear model that sees only their upper third."""
    x, y = torch.from_numpy(digits[0][:1400])[:, None].expand(-1, 3, -1, -1) / 255, torch.from_numpy(digits[1][:1400])
    torch.manual_seed(0)
    model = nn.Sequential(nn.ZeroPad2d((0, 0, 0, -17)), nn.Flatten(), nn.Linear(3 * 11 * 28, 10))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(60):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[:600]), y[:600]).backward()
        optimizer.step()
    return model, (x[:600], y[:600]), (x[600:900], y[600:900]), (x[900:], y[900:])


def failure_error(monitor, test):
    result = monitor.assess(test[0])
    return 1 - roc_auc_score(result.prediction != test[1].numpy(), result.risk)


def test_a_witness_is_believed_as_far_as_it_is_right(case, source, monkeypatch):
    model, train, val, test = case
    alone = Monitor.fit(model, train, val)
    monkeypatch.setattr(ImageBackbone, "forward", lambda self, x: x[:, 0].flatten(1))
    assert failure_error(Monitor.fit(model, train, val, witness=source), test) < failure_error(alone, test) / 2
    monkeypatch.setattr(
        ImageBackbone, "forward", lambda self, x: (1e4 * x.sum((1, 2, 3))[:, None] * torch.arange(1, 9)).sin()
    )
    ignorant = Monitor.fit(model, train, val, witness=source)
    assert "with 0% of the weight" in str(ignorant)
    assert_same(ignorant.assess(test[0]), alone.assess(test[0]))


def test_the_witness_sees_the_same_pixels_under_any_usual_scaling_and_is_in_the_bundle(case, source):
    model, train, val, test = case

    def fitted(scale, **options):
        return Monitor.fit(
            model, (scale(train[0][:200]), train[1][:200]), scale(val[0][:100]), witness=source, **options
        )

    def seen(scale, **options):
        return fitted(scale, **options).scorer.extractor.witness(scale(test[0][:4]))

    expected = seen(lambda x: x)
    for scale in (lambda x: 2 * x - 1, lambda x: (x - MEAN) / DEVIATION):
        torch.testing.assert_close(seen(scale), expected, atol=1e-4, rtol=1e-3)
    with pytest.raises(ConfigError, match="witness_normalisation"):
        fitted(lambda x: (x - 0.49) / 0.247)
    torch.testing.assert_close(
        seen(lambda x: (x - 0.49) / 0.247, witness_normalisation=(0.49, 0.247)), expected, atol=1e-4, rtol=1e-3
    )
    (monitor := fitted(lambda x: x)).save("bundle")
    loaded = misgiving.load("bundle", model=model)
    np.testing.assert_array_equal(loaded.scorer(test[0][:4])["cues"], monitor.scorer(test[0][:4])["cues"])
