"""Gives an ordinary network Gaussian weights, and tells under which rule a network carries their variance."""

from functools import partial
from inspect import signature
from typing import Any

import torch
from torch import nn

from misgiving.errors import ConfigError, ConversionError
from misgiving.nn.converted import Converted
from misgiving.nn.linearised import Linearised
from misgiving.nn.propagation import propagating
from misgiving.nn.rules import RULES, Ensembled
from misgiving.nn.weights import GaussianWeights, Linear

RULE_NAMES = (Converted.rule, *RULES)


def convert(
    model: nn.Module,
    rule: str = Converted.rule,
    *,
    variance: float | None = None,
    exact_hidden: bool = False,
    **options: Any,
) -> nn.Module:
    """A Bayesian copy of `model`: its means are the model's weights, and it returns `Moments` in place of logits.

    Args:
        model: A differentiable network. Its hooks are kept, and its wrappers dropped.
        rule: "first_order" keeps all correlations, and takes any network. The published rules "exvdp", "unvdp" and
            "envdp" need no backward pass, but drop correlations, and take only convolutional networks.
        variance: Every weight's starting variance; by default a thousandth of its layer's mean squared weight.
        exact_hidden: Under a published rule, hidden linear layers read correlations as the last one does.
        **options: They go to the rule, as `draws=` for enVDP.

    Example:
        >>> convert(model).eval()(images).variance
    """
    if rule not in RULE_NAMES:
        raise ConfigError(f"Unknown rule {rule!r}. Choose from {', '.join(RULE_NAMES)}.")
    if variance is not None and not variance >= 0:
        raise ConfigError(f"A variance cannot be {variance}.")
    known = set(signature(RULES[rule]).parameters) - {"function"} if rule in RULES else set()
    if unknown := (set(options) - known) | ({"exact_hidden"} if exact_hidden and rule not in RULES else set()):
        raise ConfigError(f"The rule {rule} has no option {', '.join(unknown)}.")
    refuse_bayesian(model)
    with torch.inference_mode(False), torch.enable_grad():
        if rule == Converted.rule:
            return Converted(model, variance)
        return propagating(model, partial(RULES[rule], **options), variance, exact_hidden)


def rule_of(model: nn.Module) -> str | None:
    """As `convert` would be told it, such as "rule='envdp', draws=8". None if the model has no such variance."""
    modules = list(model.modules())
    if (linearised := next((module for module in modules if isinstance(module, Linearised)), None)) is not None:
        return f"rule={linearised.rule!r}"
    if not any(isinstance(module, GaussianWeights) for module in modules):
        return None
    name = next((name for name, kind in RULES.items() if any(type(module) is kind for module in modules)), "exvdp")
    draws = {f"draws={len(module.points)}" for module in modules if isinstance(module, Ensembled)}
    exact = {"exact_hidden=True" for module in modules if isinstance(module, Linear) and module.hidden and module.exact}
    return ", ".join([f"rule={name!r}", *draws, *exact])


def refuse_bayesian(model: Any) -> None:
    if isinstance(model, nn.Module) and (rule := rule_of(model)):
        raise ConversionError(f"This model is Bayesian already ({rule}). Give the plain network.")
