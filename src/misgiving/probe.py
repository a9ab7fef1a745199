"""Runs any classifier and takes its logits, features and variance in one pass."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from misgiving.errors import ConfigError
from misgiving.nn import Belief, logits_of, predictive_variance_of
from misgiving.nn.modes import evaluating
from misgiving.nn.moments import mean_of
from misgiving.outputs import Outputs, two_or_more_logits

HEAD = "penultimate"


class Probe:
    """Features are the outputs of `layers`, averaged over positions; "penultimate" is the last linear layer's input.

    `probabilities` says that the model ends in a softmax or a sigmoid; `look_at` finds that out.
    """

    def __init__(self, model: nn.Module, layers: Sequence[str] | None = None, probabilities: bool = False) -> None:
        self.model, self.probabilities = model, probabilities
        self.layers = [layers] if isinstance(layers, str) else list(layers or [HEAD])
        self.head: nn.Linear | None = None
        self._modules = dict(model.named_modules())
        for name in self.layers:
            if name != HEAD and name not in self._modules:
                known = ", ".join(list(self._modules)[1:][-20:])
                raise ConfigError(f"The model has no layer '{name}'. Its last layers are: {known}.")

    def place(self, x: Tensor) -> Tensor:
        """`x` on the model's device and, if it holds floats, in the model's precision."""
        like = next((t for t in chain(self.model.parameters(), self.model.buffers()) if t.is_floating_point()), x)
        return x.to(like.device, like.dtype if x.is_floating_point() else None)

    def look_at(self, x: Tensor) -> None:
        with evaluating(self.model), torch.no_grad():
            values = logits_of(_belief(self.model(self.place(x)))).float().reshape(len(x), -1)
        in_range = bool(((values >= 0) & (values <= 1)).all())
        self.probabilities = in_range and (values.shape[1] == 1 or bool((values.sum(1) - 1).abs().max() < 1e-2))

    def logits(self, x: Tensor) -> Tensor:
        """Differentiable, in whatever mode the model is in."""
        return self.as_logits(self.model(x))

    def as_logits(self, result: Any) -> Tensor:
        values = logits_of(_belief(result))
        if self.probabilities:
            values = values.reshape(len(values), -1)
            values = torch.cat([1 - values, values], 1) if values.shape[1] == 1 else values
            return values.clamp_min(torch.finfo(values.dtype).tiny).log()
        return two_or_more_logits(values)

    def __call__(self, x: Tensor) -> Outputs:
        x, seen = self.place(x), dict[str, Tensor]()
        with evaluating(self.model), torch.no_grad(), ExitStack() as hooks:
            for name, module in self._modules.items():
                if name in self.layers and name != HEAD:
                    hooks.enter_context(module.register_forward_hook(partial(_keep_output, seen, name)))
                if isinstance(module, nn.Linear) and HEAD in self.layers:
                    hooks.enter_context(module.register_forward_pre_hook(partial(self._keep_input, seen)))
            belief = _belief(self.model(x))
            variance = predictive_variance_of(belief)
        if missing := [name for name in self.layers if name not in seen]:
            what = "nn.Linear layer" if missing[0] == HEAD else f"layer '{missing[0]}'"
            raise ConfigError(f"The model's forward pass runs no {what}. Name the features' source with layers=[...].")
        if HEAD in seen and seen[HEAD].dim() > 2:
            seen[HEAD] = seen[HEAD].flatten(1, -2).mean(1)
        features = {name: seen[name].float().cpu() for name in self.layers}
        logits = self.as_logits(belief).float().cpu()
        return Outputs(logits, features, None if variance is None else variance.cpu(), x)

    def _keep_input(self, seen: dict[str, Tensor], module: nn.Linear, args: tuple[Tensor]) -> None:
        seen[HEAD], self.head = args[0], module


def _keep_output(seen: dict[str, Tensor], name: str, module: nn.Module, args: Any, output: Any) -> None:
    values = mean_of(output[0] if isinstance(output, tuple) else output)
    # A copy either way: the next layer may work in place.
    seen[name] = values.flatten(2).mean(2) if values.dim() > 2 else values.clone()


def _belief(result: Any) -> Belief:
    if not isinstance(result, Belief):
        result = result[0] if isinstance(result, tuple | list) else getattr(result, "logits", result)
    if not isinstance(result, Belief):
        raise ConfigError(f"The model must return logits, but it returns a {type(result).__name__}.")
    return result
