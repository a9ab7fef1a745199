"""A user's own network, behind the interface that the built-in ones have."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor, nn

from misgiving.data.pixels import Normalisation
from misgiving.errors import ConfigError, MisgivingError
from misgiving.inputs import InputKind
from misgiving.inputs.text import texts_in
from misgiving.nn.replica import replicate


def find_function(name: str) -> Callable[[], Any]:
    """`name` is package.module:function. The current folder is searched first."""
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        function = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f"{name} cannot be imported as package.module:function: {error}") from error
    if not callable(function) or isinstance(function, nn.Module):
        raise ConfigError(f"{name} must be a function that returns the network, or (network, preprocessing).")
    return function


def import_network(name: str) -> tuple[nn.Module, Any]:
    """The network that the function `name` returns, and its preprocessing or None."""
    try:
        returned = find_function(name)()
    except MisgivingError:
        raise
    except Exception as error:  # most often a checkpoint that is missing, or that does not fit the network
        raise ConfigError(f"{name} failed with {type(error).__name__}: {' '.join(str(error).split())[:400]}") from error
    match returned:
        case nn.Module():
            return returned, None
        case (nn.Module() as network, preprocessing) if callable(preprocessing) or isinstance(preprocessing, InputKind):
            return network, preprocessing
    raise ConfigError(f"{name} must be a function that returns the network, or (network, preprocessing).")


@dataclass(frozen=True)
class OwnSpec:
    """How the network gets its inputs. `untrained` says that its weights are those that the user gave."""

    normalisation: Normalisation | None = None
    takes_texts: bool = False
    has_tokenizer: bool = False
    untrained: bool = False

    def wrap(self, network: nn.Module, tokenizer: Any = None) -> OwnNetwork:
        """Around a copy, so that the user's network is left as it is."""
        if self.has_tokenizer and tokenizer is None:
            raise ConfigError("This network needs its tokenizer too: give model=(network, tokenizer).")
        return OwnNetwork(self, replicate(network, own_parameters=True), tokenizer if self.has_tokenizer else None)


class OwnNetwork(nn.Module):
    def __init__(self, spec: OwnSpec, network: nn.Module, tokenizer: Any) -> None:
        super().__init__()
        self.network, self.takes_texts, self.tokenizer = network, spec.takes_texts, tokenizer
        self.normalises = spec.normalisation is not None
        if spec.normalisation is not None:
            self.mean, self.deviation = (
                nn.Buffer(torch.tensor(values).view(-1, 1, 1), persistent=False)
                for values in (spec.normalisation.mean, spec.normalisation.deviation)
            )

    def forward(self, x: Tensor) -> Tensor:
        if self.takes_texts:
            result = self._on_texts(texts_in(x), x.device)
        else:
            # Contiguous, since a network may call view() on its maps.
            result = self.network(((x - self.mean) / self.deviation if self.normalises else x).contiguous())
        if isinstance(result, Mapping):
            return result["logits"] if "logits" in result else next(iter(result.values()))
        return result[0] if isinstance(result, tuple | list) else result

    def _on_texts(self, texts: list[str], device: torch.device) -> Any:
        if self.tokenizer is None:
            return self.network(texts)
        is_hugging_face = hasattr(self.tokenizer, "pad_token_id")
        options = {"padding": True, "truncation": True, "return_tensors": "pt"} if is_hugging_face else {}
        tokens = self.tokenizer(texts, **options)
        if isinstance(tokens, Mapping):
            return self.network(**{name: values.to(device) for name, values in tokens.items()})
        return self.network(tokens.to(device))
