"""A network with Gaussian weights, whose outputs have the exact first-order covariance J Σ Jᵀ."""

import threading
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from misgiving.nn.first_order import Arguments, Call
from misgiving.nn.modes import evaluating
from misgiving.nn.posteriors import Posterior
from misgiving.nn.preparation import plain_copy
from misgiving.nn.recording import KnownOrders, Pass
from misgiving.nn.structures import batch_size_of, map_tensors, tensors_of, with_tensors

_swapping_weights = threading.RLock()


class Linearised(nn.Module):
    """A copy of `model`, with the same names for its layers, that returns `Moments` in place of its tensors.

    A subclass names the `gaussian_weights`, and gives the `posterior` of each.
    """

    rule: str

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        network = plain_copy(model)
        if type(network).__module__.startswith("torch.nn.") and not any(network.children()):
            network = nn.Sequential(network)  # a lone layer, which now has a name
        # Shared and not registered as a child, so that no prefix comes before the names of layers and weights.
        vars(self)["plain_network"] = network
        for table in ("_modules", "_parameters", "_buffers", "_non_persistent_buffers_set"):
            vars(self)[table] = vars(network)[table]
        self.gaussian_weights: list[str] = []
        self.known_orders: KnownOrders = {}
        self.train(model.training)

    def __getattr__(self, name: str) -> Any:
        """The network's own, such as the `config` of a Hugging Face model."""
        if name.startswith("_") or "plain_network" not in vars(self):
            return super().__getattr__(name)
        return getattr(vars(self)["plain_network"], name)

    def get_submodule(self, target: str) -> nn.Module:
        """Also one that is named as an attribute of this class is."""
        return self.plain_network.get_submodule(target) if target else self

    def posterior(self, name: str) -> Posterior:
        raise NotImplementedError

    def owner_of(self, name: str) -> tuple[nn.Module, str]:
        """The layer that holds a weight, and its name there."""
        layer, _, own_name = name.rpartition(".")
        # get_submodule's checks would add up to half of a small network's pass.
        return reduce(
            lambda module, part: module._modules[part], layer.split(".") if layer else [], self.plain_network
        ), own_name

    def train(self, mode: bool = True) -> Linearised:  # type: ignore[override]
        self.plain_network.train(mode)
        self.training = mode
        return self

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        differentiable, count = torch.is_grad_enabled(), batch_size_of((args, kwargs))
        with torch.inference_mode(False), torch.set_grad_enabled(differentiable):
            # A copy, since the network may run again, and may change its inputs in place.
            call = Call(self, map_tensors(Tensor.clone, (args, kwargs)), differentiable)
        if self.training:
            self.plain_network.training = True
            result = self.plain_network(*args, **kwargs)
        else:
            call.recorded = self.record(call.arguments)
            result = call.recorded.result
        moments = [call.moments(x, place, count) for place, x in enumerate(tensors_of(result))]
        return with_tensors(result, moments)

    def record(self, arguments: Arguments) -> Pass:
        """A pass in eval mode, with autograd's graph."""
        weights: dict[str, Tensor] = {name: getattr(*self.owner_of(name)) for name in self.gaussian_weights}
        with torch.inference_mode(False), torch.enable_grad(), evaluating(self):
            self.plain_network.training = False
            args, kwargs = map_tensors(Tensor.clone, arguments)
            if frozen := {name: x.detach().requires_grad_() for name, x in weights.items() if not x.requires_grad}:
                with _swapping_weights:
                    result = torch.func.functional_call(self.plain_network, frozen, args, kwargs)
            else:
                result = self.plain_network(*args, **kwargs)
        return Pass(result, batch_size_of(arguments), weights | frozen, self.known_orders)


def network_in(model: nn.Module) -> nn.Module:
    """The module whose `forward` says what `model` takes."""
    return model.plain_network if isinstance(model, Linearised) else model
