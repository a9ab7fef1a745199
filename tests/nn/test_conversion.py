import copy

import pytest
import torch
import torch.nn.functional as F
import torchvision
from support import relative_error
from torch import nn
from torch.nn.utils import prune

from misgiving import convert
from misgiving.errors import ConfigError, ConversionError
from misgiving.nn import Moments, expected_cross_entropy

RULES = ("exvdp", "unvdp", "envdp")


class Custom(nn.Module):
    """Two convolutions and a head, wired by `forward(self, x)`."""

    def __init__(self, forward, features=4):
        super().__init__()
        self.a, self.b, self.head = (
            nn.Conv2d(2, 4, 3, padding=1),
            nn.Conv2d(4, 4, 3, padding="same"),
            nn.Linear(features, 3),
        )
        self.pool, self.relu, self.wiring = nn.MaxPool2d(2), nn.ReLU(inplace=True), forward
        self.register_buffer("scale", torch.rand(1, 4, 1, 1) + 0.5)

    def forward(self, x):
        return self.wiring(self, x)


def added_in_place(m, x):
    y = kept = m.a(x)
    y += m.b(y)
    y.relu_()
    return m.head(kept.mean((2, 3)))


def viewed(m, x):
    y = F.max_pool2d(m.a(x), 4)
    return m.head(y.view(y.size(0), y.shape[1] * 4).contiguous())


WIRINGS = {
    "functions": (lambda m, x: m.head(F.adaptive_avg_pool2d(F.gelu(m.b(torch.relu(m.a(x)))), 1).flatten(1)), 4),
    "shared modules": (lambda m, x: m.head(torch.flatten(m.pool(m.relu(m.b(m.pool(m.relu(m.b(m.a(x))))))), 1)), 16),
    "residual": (lambda m, x: m.head((m.b(y := m.a(x)) + y).mean(dim=(2, 3))), 4),
    "concatenation": (lambda m, x: m.head(F.avg_pool2d(torch.cat([m.a(x), x], dim=1), 8).squeeze(3).squeeze(2)), 6),
    "formula": (lambda m, x: m.head(F.adaptive_max_pool2d((y := m.a(x)) * torch.tanh(F.softplus(y)), 1).flatten(1)), 4),
    "constants": (lambda m, x: m.head((1 - m.a((x - 0.5) / 2) * m.scale / 3).clamp(-1, 1).mean((2, 3))), 4),
    "log softmax": (lambda m, x: F.log_softmax(m.head(F.dropout(m.a(x), 0.3, m.training).mean((2, 3))), dim=1), 4),
    "pooling by shape": (lambda m, x: m.head(F.avg_pool2d(y := m.a(x), y.size(3)).flatten(1)), 4),
    "shared with the input": (lambda m, x: m.head(m.pool(m.a(m.pool(m.pool(x)))).flatten(1)), 4),
    "in place": (added_in_place, 4),
    "view": (viewed, 16),
}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("wiring", WIRINGS)
def test_keeps_the_logits_and_can_be_trained(wiring, rule):
    model, x = Custom(*WIRINGS[wiring]).eval(), torch.randn(3, 2, 8, 8)
    torch.testing.assert_close(convert(model, rule, variance=0)(x).mean, model(x), rtol=1e-4, atol=1e-5)
    bayesian = convert(model, rule).train()
    logits = bayesian(x)
    expected_cross_entropy(logits, torch.arange(3)).backward()
    assert (logits.variance > 0).all()
    assert all(parameter.grad.isfinite().all() for parameter in bayesian.parameters())


@pytest.mark.parametrize("name", ["resnet18", "vgg11", "mobilenet_v2", "densenet121"])
def test_torchvision_models_keep_their_logits(name):
    model, x = torchvision.models.get_model(name, num_classes=10), torch.randn(2, 3, 64, 64)
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 1.0  # fresh statistics would let MobileNet's signal die out
        model(torch.randn(8, 3, 64, 64))
        expected = model.eval()(x)
        for rule in RULES:
            logits = convert(model, rule, variance=0)(x)
            assert relative_error(logits.mean, expected) < 1e-4
            assert logits.variance.max() < 1e-6
        assert convert(model, "exvdp")(x).variance.isfinite().all()


@pytest.mark.parametrize("rule", RULES)
def test_a_signal_is_an_image_of_one_row(rule):
    def network(conv, norm, pool, average, along):
        torch.manual_seed(0)
        layers = [conv(2, 4, along(3), padding=along(2, 0), padding_mode="reflect"), norm(4), nn.ELU()]
        layers += [
            average(along(3), along(2), along(1, 0)),
            conv(4, 4, along(3), along(2), dilation=along(2), groups=2),
        ]
        return convert(nn.Sequential(*layers, nn.ReLU(), pool(along(2)), nn.Flatten(), nn.Linear(16, 3)), rule)

    x = torch.randn(3, 2, 40)
    signal = network(nn.Conv1d, nn.BatchNorm1d, nn.MaxPool1d, nn.AvgPool1d, lambda size, filler=1: size)(x)
    image = network(nn.Conv2d, nn.BatchNorm2d, nn.MaxPool2d, nn.AvgPool2d, lambda size, filler=1: (filler, size))(
        x[:, :, None]
    )
    assert relative_error(signal.covariance_matrix(), image.covariance_matrix()) < 1e-4


@pytest.mark.parametrize(
    "pool",
    [
        nn.AvgPool2d(2),
        nn.AvgPool2d(3, 2, 1),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        nn.AdaptiveAvgPool2d((3, 4)),
        nn.AdaptiveAvgPool2d(9),
    ],
)
def test_averaging_squares_its_weights(pool):
    mean, variance = torch.randn(1, 2, 7, 6), torch.rand(1, 2, 7, 6)
    layer = convert(nn.Sequential(nn.Conv2d(2, 2, 1), pool), "exvdp").get_submodule("1")
    jacobian = torch.autograd.functional.jacobian(pool, mean).flatten(4)
    torch.testing.assert_close(layer(Moments.independent(mean, variance)).variance, jacobian**2 @ variance.flatten())


def test_a_formula_is_one_activation():
    def through(activation):
        torch.manual_seed(0)
        return convert(Custom(lambda m, x: m.head(activation(m.a(x)).flatten(1)), 16), "unvdp", variance=0.1)(
            torch.ones(1, 2, 2, 2)
        )

    torch.testing.assert_close(through(lambda y: y * y.sigmoid()).variance, through(F.silu).variance)


def test_residual_sums_and_constants_carry_the_variance():
    model, x = Custom(lambda m, x: (m.b(y := m.a(x)) + y, m.b(y), y, 2 - 3 * y)), torch.randn(1, 2, 4, 4)
    total, branch, shortcut, scaled = convert(model, "exvdp")(x)
    torch.testing.assert_close(total.variance, branch.variance + shortcut.variance)
    torch.testing.assert_close(scaled.variance, 9 * shortcut.variance)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Sequential(nn.Conv2d(1, 2, 1), nn.Sequential(nn.GroupNorm(1, 2))), r"GroupNorm.* at '1\.0'"),
        (nn.Sequential(nn.Conv2d(1, 2, 1), nn.ConvTranspose2d(2, 2, 1)), "ConvTranspose2d.* at '1'"),
        (nn.Sequential(Custom(lambda m, x: m.b(y := m.a(x)) * y)), r"mul\(\) in the forward of '0'"),
        (Custom(lambda m, x: m.a(x).cumsum(1)), r"cumsum\(\) in the forward of 'Custom'"),
        (Custom(lambda m, x: m.a(x) if x.sum() > 0 else x), "cannot follow Custom.forward"),
        (nn.Sequential(nn.Conv3d(1, 2, 1), nn.Flatten(), nn.Linear(2, 2)), "Conv3d.* at '0'"),
        (nn.ReLU(), "no convolution or linear layer"),
    ],
)
def test_an_unsupported_operation_is_named_with_its_place(model, message):
    with pytest.raises(ConversionError, match=message):
        convert(model, "exvdp")


def test_an_unknown_rule_is_refused():
    with pytest.raises(ConfigError, match="exvdp, unvdp, envdp"):
        convert(nn.Linear(2, 2), "vdp")
    with pytest.raises(ConfigError, match="no option draws"):
        convert(nn.Linear(2, 2), "exvdp", draws=4)


def test_the_original_is_left_alone_and_the_copy_can_be_copied():
    model, x = Custom(*WIRINGS["shared modules"]), torch.randn(2, 2, 8, 8)
    before, bayesian = copy.deepcopy(model.state_dict()), convert(model, "unvdp")
    for parameter in bayesian.parameters():
        nn.init.normal_(parameter)
    torch.testing.assert_close(model.state_dict(), before)
    assert model.training and model.relu.inplace
    torch.testing.assert_close(copy.deepcopy(bayesian)(x).variance, bayesian(x).variance)


@pytest.mark.parametrize("rule", RULES)
def test_runs_in_inference_mode_and_under_autocast(rule):
    bayesian, x = convert(Custom(*WIRINGS["functions"]), rule).eval(), torch.randn(2, 2, 8, 8)
    expected = bayesian(x).variance
    with torch.inference_mode():
        logits = bayesian(x)
    torch.testing.assert_close(logits.variance, expected)
    with torch.autocast("cpu", torch.bfloat16):
        loss = expected_cross_entropy(bayesian(x), torch.arange(2))
    loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in bayesian.parameters())


class WithOptions(nn.Sequential):
    def forward(self, x, return_features=False, temperature=None, **unused):
        logits = super().forward(x) / (temperature or 1)
        return (logits, x) if return_features else logits


def _patched(network):
    network.forward = lambda x: nn.Sequential.forward(network, 2 * x)


@pytest.mark.parametrize(
    "change",
    [
        lambda net: net.register_forward_pre_hook(lambda module, args: ((args[0] - 0.13) / 0.31,)),
        lambda net: net.register_forward_hook(lambda module, args, out: out / 2),
        lambda net: net[1].register_forward_hook(lambda module, args, out: out.clamp(max=0.1)),
        lambda net: net[0].register_forward_hook(lambda module, args, out: out * 3),
        lambda net: net[3].register_forward_pre_hook(lambda module, args: args[0] + 1),
        lambda net: net[0].register_forward_hook(lambda module, args, out: setattr(module, "seen", out.detach().cpu())),
        lambda net: nn.utils.weight_norm(net[0]),
        lambda net: nn.utils.spectral_norm(net[3]),
        lambda net: nn.utils.parametrizations.weight_norm(net[3]),
        lambda net: prune.l1_unstructured(net[0], "weight", 0.5),
        _patched,
    ],
)
@pytest.mark.parametrize("wrap", [lambda net: net, nn.DataParallel, lambda net: torch.compile(net, backend="eager")])
@pytest.mark.parametrize("rule", ["first_order", "exvdp"])
def test_hooks_options_wrappers_and_computed_weights_keep_the_logits(change, wrap, rule):
    network, x = WithOptions(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 3)), torch.rand(4, 1, 8, 8)
    change(network.eval())
    expected = network(x)
    torch.testing.assert_close(convert(wrap(network), rule, variance=0)(x).mean, expected)
    torch.testing.assert_close(network(x), expected)
    converted = convert(wrap(network), rule)
    converted(x).variance.sum().backward()
    assert [name for name, p in converted.named_parameters() if "rho" in name and p.grad.any()] == ["0.rho", "3.rho"]


def test_weights_that_would_get_no_variance_are_refused():
    class Functional(nn.Linear):
        def forward(self, x):
            return F.linear(x, self.weight * 2)

    with pytest.raises(ConversionError, match="would get no variance"):
        convert(nn.Sequential(Functional(4, 4), nn.Linear(4, 2)), "exvdp")
    with pytest.raises(ConversionError, match="TorchScript"):
        convert(torch.jit._script.script(nn.Linear(4, 2)))
