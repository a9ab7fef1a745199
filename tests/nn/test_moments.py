import math

import pytest
import torch
import torch.nn.functional as F
from support import extractor_for, relative_error
from torch import distributions, nn

from misgiving import convert
from misgiving.models.bbb import scale_mixture_kl
from misgiving.networks import Blueprint
from misgiving.networks.blueprint import METHODS
from misgiving.nn import (
    ELU,
    Moments,
    Softmax,
    expected_cross_entropy,
    gaussian_nll,
    kl_divergence,
    paper_penalty,
    predictive_variance,
)
from misgiving.nn.losses import gaussian_kl

RULES = ("exvdp", "unvdp", "envdp")


def test_convolution_then_linear_agrees_with_sampled_weights():
    conv, linear = nn.Conv2d(2, 3, 3, bias=False), nn.Linear(27, 4, bias=False)
    x, draws, variance = torch.randn(1, 2, 5, 5), 200_000, 0.02
    logits = convert(nn.Sequential(conv, nn.Flatten(), linear), "exvdp", variance=variance)(x)
    filters, weights = (w.detach() + variance**0.5 * torch.randn(draws, *w.shape) for w in (conv.weight, linear.weight))
    sampled = (weights @ F.conv2d(x, filters.flatten(0, 1)).view(draws, 27, 1)).squeeze(2)
    assert relative_error(logits.mean[0], sampled.mean(0)) < 0.02
    assert relative_error(logits.covariance_matrix()[0], sampled.T.cov()) < 0.02


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("activation", ["relu", "elu", "gelu"])
@pytest.mark.parametrize("net", ["paper_mnist", "paper_cifar10"])
def test_gradients_are_finite_on_black_images(rule, activation, net):
    network = Blueprint(rule, net, (1, 28, 28), 10, activation, width=0.125).build()
    x, y = torch.zeros(3, 1, 28, 28, requires_grad=True), torch.arange(3)
    (gaussian_nll(network(x), y) + expected_cross_entropy(network(x), y)).backward()
    assert all(tensor.grad.isfinite().all() for tensor in (x, *network.parameters()))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("loss", [gaussian_nll, expected_cross_entropy])
def test_the_data_alone_gives_every_variance_a_gradient(rule, loss):
    network = Blueprint(rule, "paper_cifar10", (3, 32, 32), 10, "elu", width=0.125).build()
    loss(network(torch.rand(4, 3, 32, 32)), torch.arange(4)).backward()
    assert all(p.grad.abs().sum() > 0 for name, p in network.named_parameters() if name.endswith("rho"))


@pytest.mark.parametrize("method", [name for name in METHODS if name != "laplace"])
@pytest.mark.parametrize("net", ["paper_mnist", "paper_cifar10", "resnet18"])
def test_a_sample_is_the_same_alone_and_in_any_batch(method, net):
    network = Blueprint(method, net, (3, 12, 12), 5, "elu", dropout=0.2, width=0.125).build()
    probe = extractor_for(network, x := torch.rand(7, 3, 12, 12))
    network(x)  # moves the running statistics
    whole = probe(x)
    for rows in ([3], [6, 0, 3]):
        part = probe(x[rows])
        torch.testing.assert_close(part.logits, whole.logits[rows], rtol=1e-4, atol=1e-5)
        if method != "plain":
            assert (part.variance > 0).all()
            torch.testing.assert_close(part.variance, whole.variance[rows], rtol=1e-4, atol=0)


@pytest.mark.parametrize("margin", [5.0, 20.0, 40.0])
def test_a_confident_sample_keeps_its_variance(margin):
    logits = Moments.independent(torch.tensor([[margin, 0.0]]), torch.tensor([[2.0, 1.0]]))
    expected = 3 * (math.exp(-margin) / (1 + math.exp(-margin)) ** 2) ** 2
    assert float(predictive_variance(logits)) == pytest.approx(expected, rel=1e-5, abs=0)
    assert float(Softmax()(logits).variance[0, 0]) == pytest.approx(expected, rel=1e-4, abs=0)


def test_dropout_masks_mean_and_covariance_alike():
    head = nn.Linear(8, 3)
    network = convert(nn.Sequential(nn.Conv2d(1, 2, 2), nn.Flatten(), nn.Dropout(0.5), head), "exvdp", variance=0.1)
    x = torch.randn(1, 1, 3, 3)
    torch.manual_seed(1)
    mask = F.dropout(torch.ones(8), 0.5)
    torch.manual_seed(1)
    found = network(x).covariance_matrix()[0]
    patches = F.unfold(x, 2)[0]
    hidden = network.get_submodule("0.layer")(x).flatten() * mask
    cov = mask[:, None] * torch.block_diag(*[0.1 * patches.T @ patches] * 2) * mask
    torch.testing.assert_close(
        found, head.weight @ cov @ head.weight.T + 0.1 * (hidden @ hidden + cov.trace()) * torch.eye(3)
    )


def test_expected_cross_entropy():
    mean, labels = torch.tensor([[1.0, -0.5]]), torch.tensor([0])
    certain = expected_cross_entropy(Moments.independent(mean, torch.zeros(1, 2)), labels)
    torch.testing.assert_close(certain, F.cross_entropy(mean, labels))
    sampled = F.cross_entropy(mean + 1.5 * torch.randn(200_000, 2), labels.expand(200_000))
    expected = expected_cross_entropy(Moments.independent(mean, torch.full((1, 2), 2.25)), labels)
    assert relative_error(expected, sampled) < 0.12 < 0.5 < relative_error(certain, sampled)


def test_kl_agrees_with_torch_distributions():
    conv = nn.Conv2d(2, 3, 2)
    posterior, prior = distributions.Normal(conv.weight, 0.1), distributions.Normal(0, (1 / 8) ** 0.5)
    expected = distributions.kl_divergence(posterior, prior).sum()
    torch.testing.assert_close(kl_divergence(convert(conv, variance=0.01)), expected)
    torch.testing.assert_close(gaussian_kl([conv.weight] * 2, [torch.full_like(conv.weight, 0.01)] * 2) / 2, expected)


def test_scale_mixture_kl_agrees_with_torch_distributions():
    weights, log_deviation = torch.randn(50).double() * torch.logspace(-4, 0.5, 50), torch.randn(50).double() - 4
    parts = distributions.Normal(0.0, torch.tensor([-1.0, -7.0]).double().exp())
    prior = distributions.MixtureSameFamily(distributions.Categorical(torch.tensor([0.25, 0.75]).double()), parts)
    expected = -distributions.Normal(0.0, log_deviation.exp()).entropy().sum() - prior.log_prob(weights).sum()
    torch.testing.assert_close(scale_mixture_kl(weights, log_deviation), expected)


@pytest.mark.parametrize(("by_fan_in", "factor"), [(True, 8), (False, 1)])
def test_paper_penalty(by_fan_in, factor):
    conv = nn.Conv2d(2, 3, 2)
    expected = conv.weight.square().sum() + factor * (0.1 - math.log(0.1) - 1)
    torch.testing.assert_close(paper_penalty(convert(conv, variance=0.1), by_fan_in), expected)


def test_elu_is_torchs():
    x = torch.linspace(-200, 200, 4001, requires_grad=True)
    torch.testing.assert_close(ELU()(x), F.elu(x))
    torch.testing.assert_close(*(torch.autograd.grad(elu(x).sum(), x) for elu in (ELU(), F.elu)))
