"""A network with a Kronecker-factored Laplace posterior (Ritter et al., 2018)."""

from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor, nn

from misgiving.errors import ExportError
from misgiving.nn.covariance import Covariance
from misgiving.nn.gradients import OfProduct
from misgiving.nn.linearised import Linearised, network_in
from misgiving.nn.moments import Moments
from misgiving.nn.posteriors import Kronecker
from misgiving.nn.structures import map_tensors

_PARTS = [field.name for field in fields(Kronecker)]


class Laplace(Linearised):
    """It has no posterior until it is fitted, or loads a state dict. Each layer then holds its own as buffers."""

    rule = "laplace"

    def __init__(self, model: nn.Module) -> None:
        super().__init__(network_in(model))
        self.gaussian_weights = list(model.gaussian_weights) if isinstance(model, Laplace) else []
        self.requires_grad_(False)  # so that autograd records nothing before the first layer with a posterior

    def posterior(self, name: str) -> Kronecker:
        layer, own_name = self.owner_of(name)
        return Kronecker(*(getattr(layer, f"{own_name}_{part}") for part in _PARTS))

    def set_posteriors(self, posteriors: dict[str, Kronecker]) -> None:
        """In place of any that it had."""
        for name in self.gaussian_weights:
            layer, own_name = self.owner_of(name)
            self.get_parameter(name).requires_grad_(False)
            for part in _PARTS:
                delattr(layer, f"{own_name}_{part}")
        self.gaussian_weights = sorted(posteriors)
        for name, posterior in sorted(posteriors.items()):
            layer, own_name = self.owner_of(name)
            weight = self.get_parameter(name).requires_grad_()
            for part in _PARTS:
                layer.register_buffer(f"{own_name}_{part}", getattr(posterior, part).to(weight.device).contiguous())

    def posterior_state(self) -> dict[str, Tensor]:
        """The entries of the state dict that the plain network lacks."""
        return {f"{name}_{part}": x for name in self.gaussian_weights for part, x in vars(self.posterior(name)).items()}

    def load_posteriors(self, state: dict[str, Tensor], prefix: str = "") -> None:
        names = [name for name, _ in self.named_parameters() if all(f"{prefix}{name}_{p}" in state for p in _PARTS)]
        self.set_posteriors(
            {name: Kronecker(*(state[f"{prefix}{name}_{part}"].clone() for part in _PARTS)) for name in names}
        )

    def _load_from_state_dict(self, state: Any, prefix: str, *args: Any) -> None:  # type: ignore[override]
        if any(key.startswith(prefix) and key.endswith(_PARTS[0]) for key in state):
            self.load_posteriors(state, prefix)
        super()._load_from_state_dict(state, prefix, *args)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return (
            self._without_autograd(args, kwargs) if torch.compiler.is_exporting() else super().forward(*args, **kwargs)
        )

    def _without_autograd(self, args: Any, kwargs: Any) -> Any:
        """The gradient of a linear layer's own output is known, so a graph can hold its variance."""
        layer, seen = self.owner_of(name := self.gaussian_weights[0])[0], list[tuple[Tensor, Tensor]]()
        with layer.register_forward_hook(lambda _, inputs, output: seen.append((inputs[0], output))):
            result = self.plain_network(*args, **kwargs)
        is_head = len(self.gaussian_weights) == len(seen) == 1 and isinstance(layer, nn.Linear)

        def moments(x: Tensor) -> Moments:
            is_output = is_head and x is seen[0][1] and x.dim() == 2
            return Moments(x, _OfLastLayer(seen[0][0] if is_output else None, self.posterior(name), name))

        return map_tensors(moments, result)


@dataclass(eq=False)
class _OfLastLayer(Covariance):
    """Without `features`, it is that of some other tensor, and must not be asked for."""

    features: Tensor | None
    posterior: Kronecker
    name: str

    def marginal(self, at: Tensor | None = None) -> Tensor:
        """Of a single logit."""
        return self.quadratic(torch.ones(1, 1, 1))[:, 0]

    def quadratic(self, directions: Tensor, at: Tensor | None = None) -> Tensor:
        if self.features is None:
            raise ExportError(
                f"This monitor cannot be exported: the Laplace posterior over '{self.name}' needs a backward pass. "
                "That of a last linear layer alone, whose output the network returns as it is, needs none. "
                "`misgiving serve` can deploy it."
            )
        return self.posterior.variance(OfProduct(directions, self.features.unsqueeze(1))).view(-1, 1, 1)
