"""A private copy of a user's network, with plain weights."""

import torch
from torch import nn
from torch.nn.utils import parametrize, prune
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from misgiving.errors import ConversionError
from misgiving.nn.replica import replicate


def plain_copy(model: nn.Module) -> nn.Module:
    """Unwrapped and in eval mode. Normalised, pruned and otherwise computed weights are replaced by their values."""
    if not isinstance(model, nn.Module):
        raise ConversionError(f"Only a torch.nn.Module can be converted, not a {type(model).__name__}.")
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        raise ConversionError("TorchScript cannot be converted. Give the model as it was before it was scripted.")
    copied = replicate(model, own_parameters=True)
    for module in list(copied.modules()):
        _fold_hooks(module)
        _fold_parametrizations(module)
    return copied


def _fold_hooks(module: nn.Module) -> None:
    for hook in list(module._forward_pre_hooks.values()):
        if isinstance(hook, WeightNorm):
            nn.utils.remove_weight_norm(module, hook.name)
        elif isinstance(hook, SpectralNorm):
            nn.utils.remove_spectral_norm(module, hook.name)
        elif isinstance(hook, prune.BasePruningMethod):
            prune.remove(module, hook._tensor_name)


def _fold_parametrizations(module: nn.Module) -> None:
    """torch's own removal edits a class that the original still uses."""
    if parametrize.is_parametrized(module):
        values = {name: getattr(module, name).detach() for name in module.parametrizations}  # type: ignore[union-attr]
        module.__class__ = parametrize.type_before_parametrizations(module)
        del module.parametrizations
        for name, value in values.items():
            module.register_parameter(name, nn.Parameter(value))
