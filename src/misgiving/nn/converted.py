"""What `convert` returns when no rule is named: one learnt variance for each filter, carried exactly."""

import re
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from misgiving.errors import ConversionError
from misgiving.nn.linearised import Linearised
from misgiving.nn.posteriors import Posterior, RowVariances
from misgiving.nn.weights import starting_rho

_WITHOUT_VARIANCE = (nn.Embedding, nn.EmbeddingBag, nn.LayerNorm, nn.RMSNorm)
_NO_LAYERS = re.compile("bias|embed|pos|token|quer|latent|gamma|scale")  # learnt tables that are added or looked up


def weight_matrices(network: nn.Module) -> list[str]:
    """The names of the parameters that multiply the data: those of convolutions, linear layers and the like."""
    found: dict[Tensor, str] = {}
    for layer_name, layer in network.named_modules():
        for name, weight in layer.named_parameters(recurse=False):
            is_usual = name == "weight" and weight.dim() > 1
            is_matrix = sum(size > 1 for size in weight.shape) > 1 and len(weight) > 1 and not _NO_LAYERS.search(name)
            if (is_usual or is_matrix) and not isinstance(layer, _WITHOUT_VARIANCE):
                found.setdefault(weight, f"{layer_name}.{name}".lstrip("."))
    if not found:
        raise ConversionError(f"{type(network).__name__} has no convolution or linear layer to convert.")
    return list(found.values())


def _rho_of(weight: str) -> str:
    return "rho" if weight == "weight" else f"{weight}_rho"


class Converted(Linearised):
    """Row c of each weight matrix is N(m_c, softplus(rho_c)·I). The layer holds `rho` beside its weights."""

    rule = "first_order"

    def __init__(self, model: nn.Module, variance: float | None) -> None:
        super().__init__(model)
        self.gaussian_weights = weight_matrices(self.plain_network)
        for name in self.gaussian_weights:
            layer, own_name = self.owner_of(name)
            layer.register_parameter(_rho_of(own_name), starting_rho(self.get_parameter(name), variance))

    def weight_variance(self, name: str) -> Tensor:
        layer, own_name = self.owner_of(name)
        return F.softplus(getattr(layer, _rho_of(own_name)))

    def posterior(self, name: str) -> Posterior:
        variances = self.weight_variance(name)
        columns = getattr(*self.owner_of(name)).shape[1:].numel()
        return RowVariances(variances if variances.itemsize > 2 else variances.float(), columns)

    def _load_from_state_dict(self, state: Any, prefix: str, *args: Any) -> None:  # type: ignore[override]
        if any(f"{prefix}{name.removesuffix('weight')}layer.weight" in state for name in self.gaussian_weights):
            self._take_over_published_names(state, prefix)
        super()._load_from_state_dict(state, prefix, *args)

    def _take_over_published_names(self, state: dict[str, Any], prefix: str) -> None:
        """The published rules wrap each layer, name the steps of their graph with `_`, and drop unused layers."""
        own = self.state_dict(prefix=prefix)
        for key in [key for key in state if key.startswith(prefix) and key not in own]:
            name = re.sub(r"^_\w+\.function\.|\b(layer|function)\.(?=\w+$)", "", key.removeprefix(prefix))
            if prefix + name in own:
                state[prefix + name] = state.pop(key)
            elif key.startswith(f"{prefix}_"):
                del state[key]
        present = {key.rpartition(".")[0] for key in state}
        state |= {key: value for key, value in own.items() if key.rpartition(".")[0] not in present}
