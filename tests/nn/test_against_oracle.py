import oracle
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from misgiving import convert
from misgiving.nn import Softmax, gaussian_nll, predictive_variance, quadrature
from misgiving.nn.weights import GaussianWeights

RULES = ("exvdp", "unvdp", "envdp")
BODIES = {
    "one convolution": lambda: [nn.Conv2d(2, 3, 3), nn.ReLU(), nn.MaxPool2d(2)],
    "two activations in a row": lambda: [nn.Conv2d(2, 3, 3), nn.ELU(), nn.Tanh(), nn.MaxPool2d(2)],
    "two poolings": lambda: [nn.Conv2d(2, 3, 1), nn.MaxPool2d(2), nn.ELU(), nn.MaxPool2d(2, ceil_mode=True)],
    "overlapping pooling": lambda: [nn.Conv2d(2, 3, 3), nn.ELU(), nn.MaxPool2d(3, 1, 1)],
    "batch norm": lambda: [
        nn.Conv2d(2, 3, 3),
        nn.ELU(),
        nn.BatchNorm2d(3),
        nn.Conv2d(3, 2, 3, padding=1),
        nn.BatchNorm2d(2),
    ],
    "groups": lambda: [
        nn.Conv2d(2, 4, 3, padding=1),
        nn.GELU(),
        nn.Conv2d(4, 6, 2, 2, 1, 2, groups=2),
        nn.MaxPool2d(2),
    ],
    "depthwise": lambda: [nn.Conv2d(2, 2, 3, groups=2), nn.PReLU(), nn.Conv2d(2, 2, 3, 1, 1, groups=2), nn.SiLU()],
    "one position": lambda: [nn.Conv2d(2, 3, 4), nn.ReLU(), nn.Conv2d(3, 4, (3, 4)), nn.ELU()],
    "linear stack": lambda: [nn.Conv2d(2, 2, 3), nn.ELU(), nn.Flatten(), nn.Linear(40, 5), nn.ELU()],
}


def check(body, rule, classes=3, batch=3):
    x = torch.randn(batch, 2, 6, 7, dtype=torch.float64, requires_grad=True)
    width = nn.Sequential(*body).double()(x)[0].numel()
    network = nn.Sequential(*body, nn.Flatten(), nn.Linear(width, classes)).double()
    for layer in network:
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.normal_(layer.weight)
    bayesian = convert(network, rule, exact_hidden=True)
    rhos = [layer.rho for layer in bayesian.modules() if isinstance(layer, GaussianWeights)]
    for rho in rhos:
        nn.init.normal_(rho, -4, 0.5)
    means = [parameter for name, parameter in bayesian.named_parameters() if not name.endswith("rho")]
    labels = torch.randint(classes, (batch,))

    logits = bayesian(x)
    found = [logits.mean, logits.covariance_matrix(), logits.variance, Softmax()(logits).covariance_matrix()]
    found += [predictive_variance(logits), gaussian_nll(logits, labels)]

    mean, cov = oracle.propagate(network, rhos, rule, x)
    p, out_cov = oracle.softmax(mean, cov)
    top, residual = mean.argmax(1), (p - torch.eye(classes)[labels]).unsqueeze(2)
    jittered = out_cov + 1e-3 * torch.eye(classes).double()
    nll = ((residual.mT @ jittered.inverse() @ residual).flatten() + jittered.logdet()).mean()
    expected = [mean, cov, cov.diagonal(dim1=1, dim2=2), out_cov, out_cov[range(batch), top, top], nll]

    torch.testing.assert_close(found, expected, rtol=1e-7, atol=1e-9)
    weights = [torch.randn_like(value) for value in expected]
    gradients = [
        torch.autograd.grad(sum((v * w).sum() for v, w in zip(values, weights, strict=True)), [x, *rhos, *parameters])
        for values, parameters in ((found, means), (expected, network.parameters()))
    ]
    torch.testing.assert_close(*gradients, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("body", BODIES)
def test_values_and_gradients(body, rule):
    check(BODIES[body](), rule)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("classes", "batch"), [(20, 2), (2, 5), (4, 1)])
def test_each_way_of_projecting(rule, classes, batch):
    check(BODIES["one convolution"](), rule, classes, batch)


@settings(max_examples=25)
@given(st.data(), st.sampled_from(RULES), st.integers(0, 1000))
def test_random_networks(data, rule, seed):
    torch.manual_seed(seed)
    body, channels = [], 2
    for _ in range(data.draw(st.integers(1, 2))):
        filters, kernel, stride = (data.draw(st.integers(1, most)) for most in (3, 3, 2))
        body.append(nn.Conv2d(channels, filters, kernel, stride, kernel // 2, bias=data.draw(st.booleans())))
        after = [nn.ELU, nn.Softplus, nn.LeakyReLU, lambda: nn.MaxPool2d(2, ceil_mode=True)]
        body += [make() for make in data.draw(st.lists(st.sampled_from(after), max_size=3))]
        channels = filters
    check(body, rule)


@pytest.mark.parametrize("rule", ["unvdp", "envdp"])
def test_a_batch_that_is_worked_through_in_pieces(rule, monkeypatch):
    monkeypatch.setattr(quadrature, "_VALUES_AT_ONCE", 130)
    check(BODIES["batch norm"](), rule, batch=5)
