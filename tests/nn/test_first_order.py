"""`convert` without a rule, against each input's Jacobian as autograd gives it."""

import copy
import io
from collections import OrderedDict

import pytest
import timm
import torch
import torch.nn.functional as F
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from misgiving import convert, laplace
from misgiving.errors import ConversionError
from misgiving.nn import (
    expected_cross_entropy,
    gaussian_nll,
    kl_divergence,
    paper_penalty,
    predictive_variance,
    recording,
)
from misgiving.nn.losses import means_and_variances
from misgiving.nn.softmax import log_odds_variance


class Wired(nn.Module):
    def __init__(self, wiring, **parts):
        super().__init__()
        self.wiring = wiring
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.wiring(self, x)


def encoder(batch_first):
    return nn.TransformerEncoderLayer(8, 2, 16, batch_first=batch_first)


def tiny_text_model(name, **sizes):
    config = transformers.AutoConfig.for_model(name, vocab_size=30, num_labels=3, pad_token_id=0, **sizes)
    model = transformers.AutoModelForSequenceClassification.from_config(config)
    return Wired(lambda m, x: m.inner(x, attention_mask=x != 0).logits, inner=model)


def cnn():
    layers = [nn.Conv2d(2, 6, 3), nn.BatchNorm2d(6), nn.PReLU(), nn.Dropout(0.3), nn.Conv2d(6, 24, 3, 2)]
    return nn.Sequential(*layers, nn.ReLU(inplace=True), nn.Flatten(), nn.Linear(96, 3))


IMAGES, TOKENS = (2, 8, 8), (4, 8)
# The network, the shape of an input, and whether the inputs' gradients come from one pass.
MODELS = {
    "cnn": (cnn, IMAGES, True),
    "3-D": (lambda: nn.Sequential(nn.Conv3d(1, 2, 2), nn.Tanh(), nn.Flatten(), nn.Linear(16, 3)), (1, 3, 3, 3), True),
    "attention": (lambda: Wired(lambda m, x: m.b(m.a(x)[:, 0]), a=encoder(True), b=nn.Linear(8, 3)), TOKENS, True),
    "tokens first": (
        lambda: Wired(lambda m, x: m.b(m.a(x.transpose(0, 1)).mean(0)), a=encoder(False), b=nn.Linear(8, 3)),
        TOKENS,
        True,
    ),
    "used twice": (lambda: Wired(lambda m, x: m.a(m.a(x).tanh()).mean(1), a=nn.Linear(8, 8)), TOKENS, True),
    "functional": (
        lambda: Wired(lambda m, x: (x @ m.w).tanh().sum(1), w=nn.Parameter(torch.randn(8, 3))),
        TOKENS,
        True,
    ),
    "frames": (
        lambda: Wired(lambda m, x: m.a(x.flatten(0, 1)[:, None]).view(len(x), -1)[:, ::9].tanh(), a=nn.Conv2d(1, 2, 7)),
        (4, 8, 8),
        True,
    ),
    "vit": (lambda: timm.models.VisionTransformer(8, 4, 2, 3, embed_dim=8, depth=2, num_heads=2), IMAGES, True),
    "swin": (lambda: timm.models.SwinTransformer(8, 2, 2, 3, "avg", 4, (2,), (2,), window_size=2), IMAGES, True),
    "bert": (
        lambda: tiny_text_model("bert", hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8),
        None,
        True,
    ),
    "gpt-2": (lambda: tiny_text_model("gpt2", n_embd=8, n_layer=1, n_head=2), None, True),
    "recurrent": (
        lambda: Wired(lambda m, x: m.b(m.a(x)[0][:, -1]), a=nn.LSTM(8, 4, batch_first=True), b=nn.Linear(4, 3)),
        TOKENS,
        None,
    ),
    "cosine head": (lambda: Wired(lambda m, x: F.linear(x, F.normalize(m.a.weight)), a=nn.Linear(8, 3)), (8,), False),
    "transposed": (lambda: nn.Sequential(nn.ConvTranspose1d(4, 2, 2), nn.Flatten(), nn.Linear(18, 3)), TOKENS, False),
    "prototypes": (
        lambda: Wired(lambda m, x: x @ m.a(torch.eye(4, 8).to(x)).T, a=nn.Linear(8, 8)),  # as many as there are inputs
        (8,),
        False,
    ),
    "reversed": (lambda: Wired(lambda m, x: m.a(x.flip(0)).flip(0), a=nn.Linear(8, 3)), (8,), False),
}


def by_jacobians(bayesian, x):
    """Differentiable."""
    means, variances = zip(*means_and_variances(bayesian), strict=True)
    found = []
    for one in x.split(1):
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            logits = bayesian.plain_network(one)[0]
        rows = [torch.autograd.grad(logit, means, create_graph=True) for logit in logits]
        jacobians = [torch.stack(layer).flatten(2) for layer in zip(*rows, strict=True)]
        found.append(sum(torch.einsum("krc,r,lrc->kl", j, s, j) for j, s in zip(jacobians, variances, strict=True)))
    return torch.stack(found)


def converted(make):
    torch.manual_seed(0)
    bayesian = convert(make().double()).eval()
    for name, rho in bayesian.named_parameters():
        if name.endswith("rho"):
            rho.data += torch.randn_like(rho)
    return bayesian


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=1e-9 * float(expected.detach().abs().max()))


@pytest.fixture
def backward_passes(monkeypatch):
    passes, original = [], recording.Recording._backward
    monkeypatch.setattr(recording.Recording, "_backward", lambda *args: passes.append(1) or original(*args))
    return passes


@pytest.mark.parametrize("name", MODELS)
def test_the_covariance_is_that_of_the_jacobians(name, backward_passes):
    make, shape, is_one_pass = MODELS[name]
    bayesian = converted(make)
    for count in (4, 3, 1):
        x = torch.randn(count, *shape).double() if shape else torch.randint(1, 30, (count, 5)).tril(2)
        expected = by_jacobians(bayesian, x)
        with torch.no_grad():
            logits = bayesian(x)
            assert_same(logits.mean, bayesian.plain_network(x))
            assert_same(logits.covariance_matrix(), expected)
            assert_same(logits.variance, expected.diagonal(dim1=1, dim2=2))
            backward_passes.clear()
            predictive_variance(logits)
        assert is_one_pass is None or count < 3 or (len(backward_passes) <= 2) == is_one_pass


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from([1, 2]),
    st.sampled_from([(4, 1), (8, 1), (4, 2), (4, 4)]),
    st.sampled_from([4, 32]),
    st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(0, 2), st.integers(1, 2)),
    st.sampled_from(["zeros", "reflect"]),
)
def test_any_convolution(axes, inputs, filters, geometry, mode):
    channels, groups = inputs
    conv = (nn.Conv1d, nn.Conv2d)[axes - 1](channels, filters, *geometry, groups, padding_mode=mode)
    bayesian = converted(lambda: Wired(lambda m, x: m.a(x).tanh().flatten(2).sum(2)[:, 1:4].cumsum(1), a=conv))
    x = torch.randn(3, channels, *(6, 5)[:axes]).double()
    assert_same(bayesian(x).covariance_matrix(), by_jacobians(bayesian, x))


@pytest.mark.parametrize("name", ["cnn", "attention", "cosine head"])
def test_the_variance_has_the_right_gradient(name):
    make, shape, _ = MODELS[name]
    bayesian, x, y = converted(make), torch.randn(3, *shape).double().requires_grad_(), torch.arange(3)
    leaves = [x, *bayesian.parameters()]
    direction = bayesian.plain_network(x).scatter(1, y[:, None], -torch.inf).softmax(1) - F.one_hot(y, 3)
    expected = torch.einsum("bk,bkl,bl->", direction, by_jacobians(bayesian, x), direction)
    found = log_odds_variance(bayesian(x), y).sum()
    for one, other in zip(
        *(torch.autograd.grad(v, leaves, materialize_grads=True) for v in (found, expected)), strict=True
    ):
        torch.testing.assert_close(one, other, rtol=1e-5, atol=1e-12)


def test_the_variance_is_that_of_sampled_weights():
    bayesian, x = converted(lambda: MODELS["vit"][0]().float()), torch.randn(20, *IMAGES).double()
    names, draws = bayesian.gaussian_weights, []
    with torch.no_grad():
        for _ in range(400):
            weights = [
                mean + torch.randn_like(mean) * variance.sqrt().view(-1, *[1] * (mean.dim() - 1))
                for mean, variance in means_and_variances(bayesian)
            ]
            draws.append(torch.func.functional_call(bayesian.plain_network, dict(zip(names, weights, strict=True)), x))
        assert 0.9 < (bayesian(x).variance / torch.stack(draws).var(0)).median() < 1.1


def test_one_of_many_classes_takes_one_backward_pass(backward_passes):
    bayesian, x = convert(nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1000))).eval(), torch.randn(5, 4)
    bayesian(x).mean.sum().backward()
    assert not backward_passes
    predictive_variance(bayesian(x))
    backward_passes.clear()  # the first call also finds the rows of each input
    predictive_variance(bayesian(x))
    assert len(backward_passes) == 1


def test_a_covariance_of_many_classes_is_put_together_from_blocks():
    bayesian, x = converted(lambda: nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 70))), torch.randn(2, 4).double()
    assert_same(bayesian(x).covariance_matrix(), by_jacobians(bayesian, x))


def test_it_is_the_same_however_it_is_called():
    bayesian, x = converted(cnn), torch.randn(4, *IMAGES).double()
    expected = bayesian(x).variance.detach()
    with torch.inference_mode():
        assert_same(bayesian(x.clone()).variance, expected)
    assert_same(copy.deepcopy(bayesian).requires_grad_(False)(x).variance, expected)
    logits = bayesian(changed := x.clone())
    logits.mean.sum().backward()
    changed.zero_()
    assert_same(logits.variance, expected)
    torch.save(bayesian, file := io.BytesIO())
    assert_same(torch.load(io.BytesIO(file.getvalue()), weights_only=False)(x).variance, expected)
    with torch.autocast("cpu"), torch.no_grad():
        torch.testing.assert_close(bayesian.float()(x.float()).variance, expected.float(), rtol=0.2, atol=0)


@pytest.mark.parametrize("paper", [False, True])
def test_it_trains_under_both_losses(paper):
    torch.manual_seed(0)
    bayesian, x, y = convert(cnn()), torch.randn(12, *IMAGES), torch.arange(12) % 3
    optimiser, rho = torch.optim.Adam(bayesian.parameters(), 1e-2), bayesian.get_submodule("0").rho.detach().clone()
    for _ in range(30):
        optimiser.zero_grad()
        if paper:
            (gaussian_nll(bayesian(x), y) + 1e-3 * paper_penalty(bayesian, False)).backward()
        else:
            (expected_cross_entropy(bayesian(x), y) + 1e-4 * kl_divergence(bayesian)).backward()
        optimiser.step()
    assert bayesian.get_submodule("1").num_batches_tracked == 30 and bayesian.get_submodule("1").training
    assert (bayesian.eval()(x).mean.argmax(1) == y).float().mean() > 0.8
    assert (bayesian.get_submodule("0").rho != rho).all()


def test_a_state_dict_of_a_published_rule_loads():
    def make():
        wiring = lambda m, x: m.body((x - torch.ones(1)) * 2)  # noqa: E731
        return Wired(wiring, body=cnn(), unused=nn.Linear(2, 2))

    published, x = convert(make(), "exvdp", variance=0.02), torch.randn(4, *IMAGES)
    published(x)  # moves the batch statistics
    fresh = convert(make())
    fresh.load_state_dict(published.state_dict())
    torch.testing.assert_close(fresh.eval()(x).mean, published.eval()(x).mean)
    torch.testing.assert_close(fresh.weight_variance("body.4.weight"), torch.full([24], 0.02))
    with pytest.raises(RuntimeError, match="Unexpected"):
        convert(cnn()[:4]).load_state_dict(convert(cnn(), "exvdp").state_dict())


def test_results_keep_their_structure():
    model = MODELS["bert"][0]().inner
    result = convert(model).eval()(input_ids=torch.ones(2, 3, dtype=torch.long), labels=torch.arange(2))
    assert result.logits.variance.shape == (2, 3) and result.loss.shape == ()


def test_what_cannot_be_converted_is_named():
    with pytest.raises(ConversionError, match="no convolution or linear layer"):
        convert(nn.Sequential(nn.Embedding(3, 3)))
    with pytest.raises(ConversionError, match="Bayesian already"):
        convert(convert(cnn()))


def test_a_network_that_sorts_its_batch_is_not_judged_by_an_earlier_batch():
    def wiring(m, x):
        order = x[:, 0].argsort()
        return m.a(x[order])[order.argsort()]

    bayesian, x = converted(lambda: Wired(wiring, a=nn.Linear(2, 3))), torch.arange(8.0).view(4, 2).double()
    for batch in (x, x.flip(0)):
        assert_same(bayesian(batch).covariance_matrix(), by_jacobians(bayesian, batch))


@pytest.mark.parametrize("last", [nn.Softmax(1), nn.LogSoftmax(1), nn.Linear(2, 1)])
def test_the_predictive_variance_is_that_of_the_probability(last):
    model, x = nn.Sequential(nn.Linear(4, 2), last), torch.randn(5, 4)
    probabilities = nn.Sigmoid() if isinstance(last, nn.Linear) else nn.Softmax(1)
    expected = convert(nn.Sequential(model if isinstance(last, nn.Linear) else model[0], probabilities))(x).variance
    torch.testing.assert_close(predictive_variance(convert(model)(x)).float(), expected[:, 0], rtol=1e-3, atol=0)


@pytest.mark.parametrize("name", ["network", "posterior", "record", "rule"])
def test_a_layer_may_have_any_name(name):
    layers, x = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3)), torch.randn(30, 4)
    named, data = nn.Sequential(OrderedDict({name: layers})), [(x, layers(x).argmax(1))]
    for bayesian in (convert, lambda model: laplace(model, data)):
        torch.testing.assert_close(bayesian(named).eval()(x).variance, bayesian(layers).eval()(x).variance)
