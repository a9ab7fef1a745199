"""Whether the propagated variance is that of sampled weights, and what it costs.

python benchmarks/variance.py [sampling] [speed] [memory] [laplace]
"""

import copy
import sys
from functools import cache

import timm
import torch
import torch.nn.functional as F
import torchvision
from scipy.stats import spearmanr
from timing import measured, print_table, race
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import misgiving
from misgiving.data.collecting import collect
from misgiving.data.labels import class_numbers
from misgiving.data.readers import digits
from misgiving.errors import ConversionError
from misgiving.inputs import Images
from misgiving.networks import Blueprint
from misgiving.nn import log_odds, predictive_variance
from misgiving.nn.softmax import log_odds_variance

DRAWS, IMAGES = 400, 50


def builtin(net: str, width: float = 1, shape: tuple[int, ...] = (1, 28, 28)) -> nn.Module:
    return Blueprint("plain", net, shape, 10, "elu" if net == "paper_cifar10" else "relu", width=width).build()


def small_vit(side: int, channels: int, width: int, depth: int) -> nn.Module:
    return timm.models.VisionTransformer(side, 4, channels, 10, embed_dim=width, depth=depth, num_heads=4)


@cache
def labelled_digits() -> tuple[torch.Tensor, torch.Tensor]:
    examples = collect(digits.read()["all"], Images((1, 28, 28)))
    order, labels = torch.randperm(len(examples)), class_numbers(examples.labels, list("0123456789"))
    return examples.for_network()[order], torch.from_numpy(labels)[order]


def trained(network: nn.Module) -> nn.Module:
    x, y = labelled_digits()
    optimiser = torch.optim.Adam(network.parameters(), 1e-3)
    for rows in torch.randint(IMAGES, len(x), (200, 50)):
        optimiser.zero_grad()
        F.cross_entropy(network(x[rows]), y[rows]).backward()
        optimiser.step()
    return network.eval()


@torch.no_grad()
def against_sampling(network: nn.Module) -> list[str]:
    """For the log odds of the predicted class."""
    x, noisy, bayesian = labelled_digits()[0][:IMAGES], copy.deepcopy(network), misgiving.convert(network)
    predicted, draws, cells = network(x).argmax(1), [], []
    for _ in range(DRAWS):
        for name in bayesian.gaussian_weights:
            mean = network.get_parameter(name)
            deviation = bayesian.weight_variance(name).sqrt().view(-1, *[1] * (mean.dim() - 1))
            noisy.get_parameter(name).copy_(mean + deviation * torch.randn_like(mean))
        draws.append(log_odds(noisy(x), predicted))
    sampled = torch.stack(draws).var(0)
    for rule in ("first_order", "exvdp"):
        try:
            propagated = log_odds_variance(misgiving.convert(network, rule)(x), predicted)
            cells += [f"{(propagated / sampled).median():.2f}", f"{spearmanr(propagated, sampled).statistic:.2f}"]
        except ConversionError:
            cells += ["refused", ""]
    return cells


def sampling() -> None:
    networks = {
        "`paper_mnist`": builtin("paper_mnist"),
        "`compact`, a quarter as wide": builtin("compact", 0.25),
        "`paper_cifar10`": builtin("paper_cifar10"),
        "`resnet18`, a quarter as wide": builtin("resnet18", 0.25),
        "ViT of 4 blocks": small_vit(28, 1, 64, 4),
    }
    header = ["Network", "Ratio", "Rank correlation", "exVDP's ratio", "Its rank correlation"]
    print_table(header, ([name, *against_sampling(trained(network))] for name, network in networks.items()))


@torch.no_grad()
def speed() -> None:
    colour = (3, 32, 32)
    networks = {
        "`paper_mnist`": (builtin("paper_mnist"), (1, 28, 28)),
        "`compact`": (builtin("compact", shape=colour), colour),
        "`paper_cifar10`": (builtin("paper_cifar10", shape=colour), colour),
        "`resnet18`": (builtin("resnet18", shape=colour), colour),
        "torchvision's ResNet-18, 1,000 classes": (torchvision.models.resnet18(), (3, 224, 224)),
        "ViT of 6 blocks": (small_vit(32, 3, 192, 6), colour),
    }

    def cost(network: nn.Module, x: torch.Tensor) -> str:
        bayesian = misgiving.convert(network.eval())
        times = race({"plain": lambda: network(x), "variance": lambda: predictive_variance(bayesian(x))}, 1, 3)
        return f"{times['variance'] / times['plain']:.1f}"

    def batches(shape: tuple[int, ...]) -> list[torch.Tensor]:
        return [torch.rand(count, *shape) for count in ((1, 8, 32) if shape[-1] > 64 else (1, 50, 256))]

    rows = ([name, *(cost(network, x) for x in batches(shape))] for name, (network, shape) in networks.items())
    print_table(["Network", "One input", "A small batch", "A large batch"], rows)


def memory() -> None:
    code = (
        "import torch, torchvision, misgiving; from misgiving.nn import predictive_variance\n"
        "model = misgiving.convert(torchvision.models.resnet18()).eval()\n"
        "x = torch.rand(int(sys.argv[1]), 3, 224, 224)\n"
        "with torch.no_grad(): predictive_variance(model(x))"
    )
    peaks = {count: measured(code, count)[1] for count in (1, 8, 16, 32, 64)}
    rows = [[count, f"{(peak - peaks[1]) / (count - 1):.0f}"] for count, peak in peaks.items() if count > 1]
    print_table(["Batch", "Megabytes for each further input"], rows)


def laplace() -> None:
    from laplace import Laplace

    x, y = labelled_digits()
    loader, test = DataLoader(TensorDataset(x[-1000:].contiguous(), y[-1000:]), 100), x[:IMAGES].contiguous()
    pooled = nn.ReLU(), nn.MaxPool2d(2)
    convolutions = nn.Conv2d(1, 16, 5), *pooled, nn.Conv2d(16, 32, 5), *pooled, nn.Flatten()
    network = trained(nn.Sequential(*convolutions, nn.Linear(512, 120), nn.ReLU(), nn.Linear(120, 10)))

    def compared(layers: str, subset: str) -> list[str]:
        def fit_theirs() -> Laplace:
            fitted = Laplace(copy.deepcopy(network), "classification", subset, "kron", prior_precision=10.0)
            fitted.fit(loader)
            return fitted

        def fit_ours() -> nn.Module:
            return misgiving.laplace(network, loader, layers=layers, prior_precision=10.0)

        theirs, ours, fits = fit_theirs(), fit_ours(), race({"theirs": fit_theirs, "ours": fit_ours}, 2)
        calls = {
            "theirs": lambda: theirs._glm_predictive_distribution(test)[1],
            "matrix": torch.no_grad()(lambda: ours(test).covariance_matrix()),
            "predicted": torch.no_grad()(lambda: predictive_variance(ours(test))),
        }
        gap, times = (calls["matrix"]() - calls["theirs"]()).norm() / calls["theirs"]().norm(), race(calls, 2)
        ratios = [fits["theirs"] / fits["ours"], *(times["theirs"] / times[name] for name in ("matrix", "predicted"))]
        return [layers, f"{gap:.0e}", *(f"{ratio:.1f}" for ratio in ratios)]

    header = ["Layers", "Relative difference", "Fitting", "The whole covariance", "The predicted class's variance"]
    print_table(header, [compared("last", "last_layer"), compared("all", "all")])


if __name__ == "__main__":
    misgiving.keep_freed_memory()
    for part in (sampling, speed, memory, laplace):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            torch.manual_seed(0)
            part()
