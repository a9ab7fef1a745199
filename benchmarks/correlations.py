"""What the dropped correlations cost: propagated logit variances against those of sampled weights."""

import copy

import torch
from timing import print_table
from torch import nn

import misgiving
from misgiving.data.collecting import collect
from misgiving.data.labels import class_numbers
from misgiving.data.readers import digits
from misgiving.inputs import Images
from misgiving.networks import Blueprint
from misgiving.nn.weights import GaussianWeights

DRAWS, IMAGES = 400, 50


def builtin(net: str, width: float) -> nn.Module:
    return Blueprint("plain", net, (1, 28, 28), 10, "elu" if net == "paper_cifar10" else "relu", width=width).build()


def after_one_convolution(*layers: nn.Module) -> nn.Module:
    return nn.Sequential(nn.Conv2d(1, 16, 5), nn.ReLU(), *layers)


def trained(network: nn.Module, x: torch.Tensor, y: torch.Tensor) -> nn.Module:
    optimiser = torch.optim.Adam(network.parameters(), 2e-3)
    for rows in torch.randint(len(x), (200, 50)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(x[rows]), y[rows]).backward()
        optimiser.step()
    return network.eval()


@torch.no_grad()
def compare(network: nn.Module, x: torch.Tensor, **options: bool) -> list[str]:
    bayesian, noisy, draws = misgiving.convert(network, **options), copy.deepcopy(network), []
    layers = {name: layer for name, layer in bayesian.named_modules() if isinstance(layer, GaussianWeights)}
    for _ in range(DRAWS):
        for name, layer in layers.items():
            mean = layer.layer.weight
            deviation = layer.weight_variance.sqrt().view(-1, *[1] * (mean.dim() - 1))
            noisy.get_submodule(name).weight.copy_(mean + deviation * torch.randn_like(mean))
        draws.append(noisy(x))
    propagated, sampled = bayesian(x).variance, torch.stack(draws).var(0)
    low, median, high = (propagated / sampled).quantile(torch.tensor([0.05, 0.5, 0.95])).tolist()
    agreement = float(torch.stack([propagated.mean(1), sampled.mean(1)]).log().corrcoef()[0, 1])
    return [f"{median:.2f}", f"{low:.2f} to {high:.2f}", f"{agreement:.2f}"]


if __name__ == "__main__":
    misgiving.keep_freed_memory()
    torch.manual_seed(0)
    examples = collect(digits.read()["all"], Images((1, 28, 28)))
    order = torch.randperm(len(examples))
    x, y = (
        examples.for_network()[order],
        torch.from_numpy(class_numbers(examples.labels, list("0123456789")))[order],
    )
    hidden = after_one_convolution(nn.MaxPool2d(2), nn.Flatten(), nn.Linear(2304, 64), nn.ReLU(), nn.Linear(64, 10))
    networks = {
        "paper_mnist": builtin("paper_mnist", 1),
        "one convolution, average pooling": after_one_convolution(nn.AvgPool2d(2), nn.Flatten(), nn.Linear(2304, 10)),
        "one convolution, a hidden linear layer": hidden,
        "compact at a quarter of its width": builtin("compact", 0.25),
        "paper_cifar10 at half width": builtin("paper_cifar10", 0.5),
        "resnet18 at an eighth of its width": builtin("resnet18", 0.125),
    }
    rows = [
        [name, *compare(trained(network, x[IMAGES:], y[IMAGES:]), x[:IMAGES])] for name, network in networks.items()
    ]
    rows.insert(3, ["the same with `exact_hidden=True`", *compare(hidden, x[:IMAGES], exact_hidden=True)])
    print_table(["Network", "Propagated / sampled, median", "5% to 95%", "Correlation over images"], rows)
