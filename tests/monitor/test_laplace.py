"""The Laplace posterior against dense matrices, and Bayesian models in monitors and bundles."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn

import misgiving
from misgiving import Monitor
from misgiving.errors import BundleError, ConfigError, ExportError
from misgiving.monitor import bundle
from misgiving.nn import predictive_variance


def network():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(1, 4, 3, 2), nn.Tanh(), nn.Conv2d(4, 12, 2), nn.Tanh(), nn.Flatten(), nn.Linear(48, 3)
    )


def data(count, noise=1.0):
    y = torch.arange(count) % 3
    return noise * torch.randn(count, 1, 7, 7) + F.one_hot(y, 7).view(-1, 1, 1, 7), y


@pytest.fixture(scope="module")
def trained():
    model, (x, y) = network(), data(300, 1.5)
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(30):
        optimiser.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimiser.step()
    return model.eval(), (x, y), data(300, 1.5)


def dense_covariance(model, train, x, layers, precision):
    """K-FAC from its definition, with each layer's precision matrix written out and inverted."""
    total = 0
    for place in layers:
        layer, source = model[place], model[:place](train)
        is_conv = isinstance(layer, nn.Conv2d)
        patches = F.unfold(source, layer.kernel_size, stride=layer.stride).mT.flatten(0, 1) if is_conv else source
        rows = 0
        for output in layer(source).split(1):
            jacobian = torch.autograd.functional.jacobian(model[place + 1 :], output).view(3, len(layer.weight), -1)
            p = model[place + 1 :](output).softmax(1)[0]
            rows = rows + torch.einsum("krt,kl,lst->rs", jacobian, p.diag() - p.outer(p), jacobian)
        blocks = {"weight": torch.kron(rows.contiguous(), patches.T @ patches / len(patches)), "bias": rows}
        for name, curvature in blocks.items():
            key, inverse = f"{place}.{name}", (curvature + precision * torch.eye(len(curvature))).inverse()
            run = lambda value, key=key: torch.func.functional_call(model, {key: value}, x)  # noqa: E731
            jacobian = torch.autograd.functional.jacobian(run, model.get_parameter(key)).flatten(2)
            total = total + jacobian @ inverse @ jacobian.mT
    return total


@pytest.mark.parametrize(("layers", "places"), [("all", [0, 2, 5]), ("last", [5]), (2, [2, 5]), (["0"], [0])])
def test_the_covariance_is_that_of_dense_kronecker_factors(layers, places):
    model, (train, y), x = network().double(), data(24), data(4)[0].double()
    bayesian = misgiving.laplace(model, [(train[:10], y[:10]), (train[10:], y[10:])], layers=layers, prior_precision=2)
    expected, logits = dense_covariance(model, train.double(), x, places, 2), bayesian(x)
    torch.testing.assert_close(logits.covariance_matrix(), expected, rtol=1e-4, atol=1e-6)
    torch.testing.assert_close(logits.variance, expected.diagonal(dim1=1, dim2=2), rtol=1e-4, atol=1e-6)
    assert torch.equal(logits.mean, model(x)) and not any("axes" in key for key in model.state_dict())


def test_a_sampled_curvature_is_close_to_the_exact_one(trained):
    model, large, x = trained[0], data(9000, 1.5), trained[2][0]
    sampled, exact = (misgiving.laplace(model, large, prior_precision=1, exact=e)(x).variance for e in (False, True))
    assert not torch.equal(sampled, exact)
    torch.testing.assert_close(sampled, exact, rtol=0.1, atol=0)


def test_a_transformer_with_dict_batches(tmp_path):
    config = transformers.BertConfig(vocab_size=20, hidden_size=8, num_hidden_layers=1, num_attention_heads=2)
    model = transformers.BertForSequenceClassification(config).eval()
    train, val = ({"input_ids": torch.randint(1, 20, (120, 6)), "labels": torch.arange(120) % 2} for _ in range(2))
    bayesian = misgiving.laplace(model, [train], [val], layers=["bert.encoder.layer.0.attention", "classifier"])
    assert len(bayesian.gaussian_weights) == 5
    assert (Monitor.fit(bayesian, [train], [val]).assess(val).variance > 0).all()


def test_a_bundle_holds_the_posterior(trained, tmp_path):
    model, train, val = trained
    monitor = Monitor.fit(misgiving.laplace(model, train, val), train, val)
    monitor.save(tmp_path / "bundle")
    for given in (model, misgiving.laplace(model, val, layers="last")):
        found = misgiving.load(tmp_path / "bundle", model=given).assess(val[0])
        np.testing.assert_allclose(found.variance, monitor.assess(val[0]).variance, rtol=1e-5)
    with pytest.raises(BundleError, match="fingerprint"):
        misgiving.load(tmp_path / "bundle", model=network())
    with pytest.raises(BundleError, match=r"fitted under rule='laplace'.*plain network"):
        misgiving.load(tmp_path / "bundle", model=misgiving.convert(model))
    with pytest.raises(ExportError, match=r"Laplace posterior over '0\.weight' needs a backward pass"):
        monitor.export(tmp_path / "monitor.onnx")


def test_the_posterior_of_the_last_layer_is_exported(trained, tmp_path):
    import onnxruntime

    model, train, val = trained
    monitor = Monitor.fit(misgiving.laplace(model, train, layers="last"), train, val)
    monitor.scorer.risk.weights[:, -2:] = 1  # so that the file's risk depends on the variance
    monitor.export(tmp_path / "monitor.onnx")
    (risk,) = onnxruntime.InferenceSession(tmp_path / "monitor.onnx").run(["risk"], {"input": val[0].numpy()})
    np.testing.assert_allclose(risk, monitor.assess(val[0]).risk, rtol=1e-2)


def test_a_bundle_refuses_another_rule(trained, tmp_path):
    model, train, val = trained
    monitor = Monitor.fit(misgiving.convert(model), train, val)
    with pytest.raises(ExportError, match=r"first_order.*backward pass"):
        monitor.export(tmp_path / "monitor.onnx")
    monitor.save(folder := tmp_path / "bundle")
    with pytest.raises(BundleError, match="fitted under rule='first_order', but this model has rule='exvdp'"):
        misgiving.load(folder, model=misgiving.convert(model, "exvdp"))
    Monitor.fit(misgiving.convert(model, "envdp", draws=4), train, val).save(folder)
    with pytest.raises(BundleError, match=r"Give convert\(model, rule='envdp', draws=4\)"):
        misgiving.load(folder, model=misgiving.convert(model, "envdp"))
    stored = bundle.read(folder)
    bundle.write(folder, stored._replace(manifest=stored.manifest.model_copy(update={"rule": None})))
    assert misgiving.load(folder, model=misgiving.convert(model, "envdp", draws=4)).assess(val[0]).variance.all()
    with pytest.raises(BundleError, match="rule='exvdp'"):
        misgiving.load(folder, model=misgiving.convert(model))


@pytest.mark.parametrize("informative", [False, True])
def test_risk_uses_the_variance_only_where_it_explains_errors(informative):
    def outputs(count):
        y, spread = torch.arange(count) % 2, torch.randn(count).double()
        wrong = torch.rand(count) < (2 * informative * spread - 2).sigmoid()
        logits = F.one_hot(y ^ wrong, 2) * (2 + torch.rand(count, 1))
        given = misgiving.Outputs.of(torch.randn(count, 4), logits)
        slope = (given.log_odds.sigmoid() * (-given.log_odds).sigmoid()).square()
        return replace(given, variance=slope * spread.exp(), odds_variance=spread.exp()), y

    torch.manual_seed(0)
    scorer = Monitor.from_outputs(*outputs(300), *outputs(1500)).scorer
    on_trial = torch.tensor([cue.on_trial for cue in scorer.evidence.cues])
    assert on_trial.sum() == 2 and bool(scorer.risk.weights[:, on_trial].any()) == informative


def test_wrong_settings_are_named(trained):
    model, train, _ = trained
    with pytest.raises(ConfigError, match=r"'head' is none. The last layers are: 5, 2, 0"):
        misgiving.laplace(model, train, layers="head")
    with pytest.raises(ConfigError, match="above 0"):
        misgiving.laplace(model, train, prior_precision=0)
    with pytest.raises(ConfigError, match="up to 10,000"):
        misgiving.laplace(nn.Linear(10_001, 3), (torch.randn(6, 10_001), torch.arange(6) % 3))


def test_a_model_that_cannot_take_one_input_and_a_layer_that_is_too_wide(trained):
    class Squeezing(nn.Sequential):
        def forward(self, x):
            return super().forward(x).squeeze().log_softmax(1)

    model, (x, y), _ = trained
    batches = [(x[:40], y[:40]), (x[40:41], y[40:41])]
    found, expected = (misgiving.laplace(m, batches, prior_precision=1)(x) for m in (Squeezing(*model), model))
    torch.testing.assert_close(
        predictive_variance(found), predictive_variance(expected), rtol=0.1, atol=0
    )  # the lone input counts twice in one factor
    wide = nn.Sequential(nn.Conv2d(1, 210, 1), nn.Flatten(), nn.Linear(210 * 49, 3))
    assert misgiving.laplace(wide, (x[:6], y[:6])).gaussian_weights == ["0.weight"]


def test_a_state_dict_brings_its_posterior_and_cannot_erase_one(trained):
    model, train, (x, _) = trained
    whole, last = (misgiving.laplace(model, train, layers=layers) for layers in ("all", "last"))
    last.load_state_dict(whole.state_dict())
    with pytest.raises(RuntimeError, match="Missing"):
        last.load_state_dict(model.state_dict())
    torch.testing.assert_close(last(x).variance, whole(x).variance)
