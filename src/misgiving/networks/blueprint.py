"""A classifier as plain data, from which it can be built again without running any code that the data names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import nn

from misgiving.errors import ConfigError
from misgiving.networks import images, signals, text
from misgiving.networks.backbone import BackboneSpec
from misgiving.networks.builder import Builder
from misgiving.networks.head import head, on_backbone
from misgiving.networks.own import OwnSpec
from misgiving.nn import ELU, BayesByBackprop, Ensemble, MCDropout, ReLU, convert
from misgiving.nn.conversion import RULE_NAMES
from misgiving.nn.laplace import Laplace

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {"relu": ReLU, "elu": ELU, "gelu": nn.GELU, "silu": nn.SiLU}
# Bundles name these, so their layers must not change.
NETWORKS = {
    network.__name__: network
    for network in (
        images.compact,
        images.contours,
        images.resnet9,
        images.resnet18,
        images.paper_mnist,
        images.paper_cifar10,
        images.mlp,
        signals.audio,
        signals.audio_absolute,
        signals.eeg,
        text.ngrams,
        head,
    )
}


def _vdp(rule: str, make: Callable[[], nn.Module], **options: Any) -> nn.Module:
    return convert(make(), rule, **options)


# Each takes a function that makes a fresh plain network, and the method's options.
METHODS: dict[str, Callable[..., nn.Module]] = {
    "plain": lambda make: make(),
    "mcdropout": lambda make, **options: MCDropout(make(), **options),
    "bbb": lambda make, **options: BayesByBackprop(make(), **options),
    "laplace": lambda make: Laplace(make()),
    "ensemble": lambda make, members=5: Ensemble(make() for _ in range(members)),
    **{rule: partial(_vdp, rule) for rule in RULE_NAMES},
}


def _look_up[T](table: Mapping[str, T], name: str, kind: str) -> T:
    if name not in table:
        raise ConfigError(f"Unknown {kind} {name!r}. Choose from {', '.join(table)}.")
    return table[name]


@dataclass(frozen=True)
class Blueprint:
    """`init_deviation` starts all weights at N(0, init_deviation²) in place of torch's own initialisation.

    With a `backbone`, the other fields describe the head on its features. With `own`, the user supplies the network.
    """

    method: str
    net: str
    shape: tuple[int, ...]
    classes: int
    activation: str = "relu"
    dropout: float = 0.0
    width: float = 1.0
    init_deviation: float | None = None
    sample_rate: float | None = None
    options: dict[str, Any] = field(default_factory=dict)
    hidden: int = 0
    backbone: BackboneSpec | None = None
    own: OwnSpec | None = None

    def build(self, make: Callable[[], nn.Module] | None = None) -> nn.Module:
        """The classifier around fresh plain networks, or around those that `make` returns."""
        classifier = _look_up(METHODS, self.method, "method")(make or self._plain_network, **self.options)
        if self.backbone is not None:
            return on_backbone(self.backbone.build(), classifier)
        return classifier if self.own else classifier.to(memory_format=torch.channels_last)

    def _plain_network(self) -> nn.Module:
        if not 0 <= self.dropout < 1 or self.width <= 0:
            raise ConfigError(f"net.dropout must be in [0, 1) and net.width above 0: {self.dropout}, {self.width}.")
        activation = _look_up(ACTIVATIONS, self.activation, "activation")
        builder = Builder(
            tuple(self.shape), self.classes, activation, self.dropout, self.width, self.sample_rate, self.hidden
        )
        network = _look_up(NETWORKS, self.net, "network")(builder)
        if self.init_deviation is not None:
            for weight in network.parameters():
                if weight.dim() > 1:
                    nn.init.normal_(weight, std=self.init_deviation)
        return network
