"""Each model's forward pass (with its predictive variance) and training step, as ratios to the plain network."""

import argparse
import copy
from collections.abc import Callable, Iterator

import torch
from hydra import compose, initialize_config_dir
from hydra.utils import get_class
from timing import in_new_process, own_peak_megabytes, print_table, race
from torch import nn

import misgiving
from misgiving.cli.train import CONF
from misgiving.experiment.settings import Config, recipe_of, resolve
from misgiving.models import Method
from misgiving.networks import Blueprint
from misgiving.nn import ELU, predictive_variance_of

SHAPES = {"paper_mnist": (1, 28, 28)} | dict.fromkeys(("paper_cifar10", "compact", "resnet9", "resnet18"), (3, 32, 32))
VDP, BASELINES = ["exvdp", "unvdp", "envdp"], ["mcdropout", "bbb", "ensemble"]
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def config_of(*overrides: str) -> Config:
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return resolve(compose("config", list(overrides)), list(overrides))


def build(model: str, net: str, recipe: str = "default", shape: tuple[int, ...] | None = None) -> Method:
    """As train.py builds it. "stock" is the plain network with torch's own ELU and memory format."""
    choices = {"model": model.replace("stock", "plain"), "net": net, "recipe": recipe, "recipe.bfloat16": "false"}
    choices["data"] = "mnist" if net == "paper_mnist" else "cifar10"
    config = config_of(*(f"{key}={value}" for key, value in choices.items()), "recipe.optimizer=adamw")
    network = Blueprint(model, config["net"].pop("name"), shape or SHAPES[net], 10, **config["net"])
    module = get_class(config["model"]["_target_"])(network, recipe_of(config), 50_000).to(DEVICE)
    if model == "stock":
        for name, layer in list(module.named_modules()):
            if isinstance(layer, ELU):
                module.set_submodule(name, nn.ELU())
        for parameter in module.parameters():
            parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)
    return module


def batch_for(module: Method, size: int, stock: bool = False) -> tuple[torch.Tensor, torch.Tensor]:
    x = torch.rand(size, *module.blueprint.shape, device=DEVICE)
    return x if stock else x.contiguous(memory_format=torch.channels_last), torch.randint(10, (size,), device=DEVICE)


def _finished() -> None:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()


def forward(module: Method, x: torch.Tensor, y: torch.Tensor) -> Callable[[], None]:
    module.eval()

    @torch.no_grad()
    def call() -> None:
        predictive_variance_of(module.classifier(x))
        _finished()

    return call


def step(module: Method, x: torch.Tensor, y: torch.Tensor) -> Callable[[], None]:
    optimiser = module.train().configure_optimizers()
    for group in optimiser.param_groups:
        group["lr"] = 1e-6  # the weights stay typical however long this runs

    def call() -> None:
        optimiser.zero_grad()
        fit, penalty = module.objective(x, y)
        (fit if penalty is None else fit + penalty).backward()
        optimiser.step()
        _finished()

    return call


def ratios(
    nets: list[str], batches: list[int], models: list[str], recipe: str, seconds: float
) -> Iterator[list[object]]:
    for net in nets:
        modules = {model: build(model, net, recipe) for model in models}
        for size in batches:
            for work in (forward, step) if size > 1 else (forward,):  # batch norm cannot train on one image
                calls = {
                    name: work(module, *batch_for(module, size, name == "stock")) for name, module in modules.items()
                }
                base, *others = race(calls, seconds).values()
                yield [
                    net,
                    size,
                    work.__name__,
                    f"{1000 * base:.{3 + (base >= 1)}g} ms",
                    *(f"{time / base:.2f}×" for time in others),
                ]


def against_bayesian_torch(seconds: float) -> Iterator[list[object]]:
    from bayesian_torch.models.dnn_to_bnn import dnn_to_bnn

    ours, peer = build("exvdp", "paper_cifar10"), copy.deepcopy(build("plain", "paper_cifar10").classifier)
    prior = {"prior_mu": 0.0, "prior_sigma": 1.0, "posterior_mu_init": 0.0, "posterior_rho_init": -5.0}
    dnn_to_bnn(peer, {**prior, "type": "Reparameterization", "moped_enable": False})
    peer.eval().to(DEVICE, memory_format=torch.channels_last)
    for size in (1, 50, 512):
        x, y = batch_for(ours, size)

        @torch.no_grad()
        def sample(x: torch.Tensor = x) -> None:
            torch.stack([peer(x).softmax(1) for _ in range(20)]).var(0)
            _finished()

        mine, theirs = race({"ours": forward(ours, x, y), "peer": sample}, seconds).values()
        yield [size, f"{1000 * mine:.3g} ms", f"{theirs / mine:.1f}× faster"]


def print_own_memory(model: str, net: str, side: int, size: int) -> None:
    module = build(model, net, shape=(SHAPES[net][0], side, side))
    call, before = step(module, *batch_for(module, size)), own_peak_megabytes()
    for _ in range(3):
        call()
    print(own_peak_megabytes(), own_peak_megabytes() - before)


def memory() -> Iterator[list[object]]:
    for net, side, size in (("paper_mnist", 28, 50), ("paper_cifar10", 32, 50), ("resnet18", 224, 32)):
        runs = [in_new_process(__file__, "--own-memory", model, net, side, size).split() for model in ("plain", *VDP)]
        (_, plain), *_ = peaks = [(float(peak), float(added)) for peak, added in runs]
        yield [
            f"{net}, {size} images of {side} pixels",
            *(f"{peak:,.0f} MB, {added / plain:.2f}×" for peak, added in peaks),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["vdp", "stock", "baselines", "peer", "memory"])
    parser.add_argument("--nets", nargs="+", default=list(SHAPES), choices=SHAPES)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 50, 512])
    parser.add_argument("--seconds", type=float, default=2, help="for each row")
    parser.add_argument("--own-memory", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    misgiving.keep_freed_memory()
    if options.own_memory:
        return print_own_memory(*options.own_memory[:2], *map(int, options.own_memory[2:]))
    paper_nets = [net for net in options.nets if net.startswith("paper")]
    races = {
        "vdp": (options.nets, options.batches, ["plain", *VDP], "default"),
        "stock": (paper_nets, [50], ["stock", "plain", *VDP], "paper"),
        "baselines": (paper_nets, [50], ["plain", *BASELINES], "default"),
    }
    for name in options.tables:
        if name in races:
            print_table(["Network", "Batch", "Work", *races[name][2]], ratios(*races[name], options.seconds))
        elif name == "peer":
            print_table(
                ["Batch", "exvdp", "Against bayesian-torch, 20 samples"], against_bayesian_torch(options.seconds)
            )
        else:
            print_table(["Peak of the process, and what training adds", "plain", *VDP], memory())
    return None


if __name__ == "__main__":
    main()
