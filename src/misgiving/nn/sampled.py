"""The baselines that run a network several times: MC-Dropout, Bayes by Backprop and the deep ensemble."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from misgiving.errors import ConfigError
from misgiving.nn.draws import dropout_layers, fixed_dropout, fixed_generator
from misgiving.nn.moments import Moments, mean_of
from misgiving.nn.precision import in_float64
from misgiving.nn.softmax import log_odds


@dataclass(eq=False)
class Samples:
    """Logits of several draws: (draws, batch, classes)."""

    draws: Tensor

    @property
    def logits(self) -> Tensor:
        """The logarithm of the mean probabilities."""
        return self.draws.log_softmax(-1).logsumexp(0) - math.log(len(self.draws))

    def log_odds(self) -> Tensor:
        """(draws, batch): those of the predicted class, in float64."""
        predicted = in_float64(self.logits).argmax(1).repeat(len(self.draws))
        draws = in_float64(self.draws.flatten(0, 1))
        return log_odds(draws, predicted).view(len(self.draws), -1)

    def predictive_variance(self) -> Tensor:
        """The variance of the predicted class's probability, taken from 1 − p, which does not saturate."""
        return (-self.log_odds()).sigmoid().var(0)


Belief = Tensor | Moments | Samples


def logits_of(belief: Belief) -> Tensor:
    """Differentiable logits from whatever a classifier returns."""
    return belief.logits if isinstance(belief, Samples) else mean_of(belief)


def check_count(count: int, what: str) -> int:
    if count < 2:
        raise ConfigError(f"A variance needs at least 2 {what}, not {count}.")
    return count


class MCDropout(nn.Module):
    """Trains as `network` does; evaluates under `samples` fixed dropout masks."""

    def __init__(self, network: nn.Module, samples: int = 20) -> None:
        super().__init__()
        if not dropout_layers(network):
            raise ConfigError("MC-Dropout needs a network with dropout: set net.dropout above 0.")
        self.network, self.samples = network, check_count(samples, "samples")

    def forward(self, x: Tensor) -> Tensor | Samples:
        if self.training:
            return self.network(x)
        return Samples(torch.stack(sample_dropout(self.network, x, self.samples)))


def sample_dropout(network: nn.Module, x: Tensor, samples: int) -> list[Any]:
    """The network's results under fixed masks. In an nn.Sequential, the layers before the first dropout run once."""
    rest = network
    if type(network) is nn.Sequential:
        layers = list(network)
        first = next(index for index, layer in enumerate(layers) if dropout_layers(layer))
        x, rest = nn.Sequential(*layers[:first])(x), nn.Sequential(*layers[first:])
    draws = []
    for draw in range(samples):
        with fixed_dropout(network, draw):
            draws.append(rest(x))
    rest(x)  # last, so that hooks are left with features that no mask has touched
    return draws


class SampledWeights(nn.Module):
    """A convolution or linear layer with fully factorised Gaussian weights, of deviation exp(log_deviation)."""

    def __init__(self, layer: nn.Conv1d | nn.Conv2d | nn.Linear, deviation: float) -> None:
        super().__init__()
        self.layer = layer
        self.log_deviation = nn.Parameter(torch.full_like(layer.weight, math.log(deviation)))
        self.drawn: Tensor | None = None

    @property
    def deviation(self) -> Tensor:
        return self.log_deviation.exp()

    def forward(self, x: Tensor) -> Tensor:
        if self.drawn is None:
            return self.layer(x)
        if isinstance(self.layer, nn.Linear):
            return F.linear(x, self.drawn, self.layer.bias)
        return self.layer._conv_forward(x, self.drawn, self.layer.bias)


class BayesByBackprop(nn.Module):
    """A copy of `network` that draws its weights: once a step in training, `samples` fixed times in evaluation."""

    def __init__(self, network: nn.Module, samples: int = 20, deviation: float = 3e-3) -> None:
        super().__init__()
        self.network, self.samples = copy.deepcopy(network), check_count(samples, "samples")
        self.layers: list[SampledWeights] = []
        for name, module in list(self.network.named_modules()):
            if isinstance(module, nn.Conv1d | nn.Conv2d | nn.Linear):
                self.layers.append(SampledWeights(module, deviation))
                self.network.set_submodule(name, self.layers[-1])
        self._fixed_noise: list[list[Tensor]] = []

    def forward(self, x: Tensor) -> Tensor | Samples:
        if self.training:
            return self.run(x, self.draw())
        deviations = [layer.deviation for layer in self.layers]
        draws = [self.run(x, self._weights(deviations, noise)) for noise in self._evaluation_noise()]
        self.network(x)  # last, so that hooks are left with the features of the mean weights
        return Samples(torch.stack(draws))

    def draw(self) -> list[Tensor]:
        """Fresh weights for each layer."""
        deviations = [layer.deviation for layer in self.layers]
        return self._weights(deviations, [torch.randn(d.shape, device=d.device) for d in deviations])

    def run(self, x: Tensor, weights: list[Tensor]) -> Tensor:
        try:
            for layer, weight in zip(self.layers, weights, strict=True):
                layer.drawn = weight
            return self.network(x)
        finally:
            for layer in self.layers:
                layer.drawn = None

    def _weights(self, deviations: list[Tensor], noise: list[Tensor]) -> list[Tensor]:
        parts = zip(self.layers, deviations, noise, strict=True)
        return [torch.addcmul(layer.layer.weight, deviation, z.to(deviation)) for layer, deviation, z in parts]

    def _evaluation_noise(self) -> list[list[Tensor]]:
        if not self._fixed_noise:
            shapes = [layer.log_deviation.shape for layer in self.layers]
            with torch.inference_mode(False):
                self._fixed_noise = [
                    [torch.randn(shape, generator=fixed_generator(i, draw)) for i, shape in enumerate(shapes)]
                    for draw in range(self.samples)
                ]
        return self._fixed_noise


class Ensemble(nn.Module):
    """Several plain networks. Its features are those of all, side by side."""

    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        check_count(len(self.members), "members")

    def forward(self, x: Tensor) -> Samples:
        return Samples(torch.stack([member(x) for member in self.members]))
