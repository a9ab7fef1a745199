"""Runs any classifier and takes its logits, features and variance in one pass."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from misgiving import taps
from misgiving.errors import ConfigError
from misgiving.nn import Belief, Moments, logits_of, predictive_variance_of
from misgiving.nn.modes import evaluating
from misgiving.nn.moments import mean_of
from misgiving.outputs import Outputs, are_probabilities, log_probabilities, two_or_more_logits

HEAD = "penultimate"


class Probe:
    """Features are the outputs of `layers`, averaged over positions; "penultimate" is the last linear layer's input.

    `look_at` finds out the rest: which convolutions to tap, and whether the model ends in a softmax or a sigmoid.
    """

    def __init__(
        self,
        model: nn.Module,
        layers: Sequence[str] | None = None,
        tapped: Sequence[str] = (),
        probabilities: bool = False,
    ) -> None:
        self.model, self.tapped, self.probabilities = model, list(tapped), probabilities
        self.layers = [layers] if isinstance(layers, str) else list(layers or [HEAD])
        self.head: nn.Linear | None = None
        self._modules = dict(model.named_modules())
        for name in (*self.layers, *self.tapped):
            if name != HEAD and name not in self._modules:
                known = ", ".join(list(self._modules)[1:][-20:])
                raise ConfigError(f"The model has no layer '{name}'. Its last layers are: {known}.")

    def place(self, x: Tensor) -> Tensor:
        """`x` on the model's device and, if it holds floats, in the model's precision."""
        like = next((t for t in chain(self.model.parameters(), self.model.buffers()) if t.is_floating_point()), x)
        return x.to(like.device, like.dtype if x.is_floating_point() else None)

    def look_at(self, x: Tensor) -> None:
        convolutions, linear_outputs = dict[str, bool](), list[Tensor]()

        def note(name: str, module: nn.Module, args: Any, output: Tensor) -> None:
            if isinstance(module, nn.Linear):
                linear_outputs[:] = [output.clone()]
            elif len(output) == len(x) and output.shape[2:].numel() > 1:
                convolutions[name] = True

        with evaluating(self.model), torch.no_grad(), ExitStack() as hooks:
            for name, module in self._modules.items():
                if isinstance(module, nn.Conv1d | nn.Conv2d | nn.Linear):
                    hooks.enter_context(module.register_forward_hook(partial(note, name)))
            values = logits_of(_belief(self.model(self.place(x)))).reshape(len(x), -1)
        self.tapped = taps.spread_out(list(convolutions))
        # A lone logit can lie in [0, 1] by chance, but then it is what the last linear layer gave.
        raw = any(torch.equal(output.flatten(), values.flatten()) for output in linear_outputs)
        lone_probability = values.shape[1] == 1 and bool(((values >= 0) & (values <= 1)).all())
        self.probabilities = not raw and (lone_probability or are_probabilities(values))

    def logits(self, x: Tensor) -> Tensor:
        """Differentiable, in whatever mode the model is in."""
        return self.as_logits(self.model(x), len(x))

    def as_logits(self, result: Any, count: int) -> Tensor:
        values = _with_batch_axis(logits_of(_belief(result)), count)
        return log_probabilities(values.reshape(count, -1)) if self.probabilities else two_or_more_logits(values)

    def __call__(self, x: Tensor) -> Outputs:
        x, seen = self.place(x), dict[str, Tensor]()
        with evaluating(self.model), torch.no_grad(), ExitStack() as hooks:
            for name, module in self._modules.items():
                if name in self.tapped:
                    hooks.enter_context(module.register_forward_hook(partial(_keep_summaries, seen, name)))
                if name in self.layers and name != HEAD:
                    hooks.enter_context(module.register_forward_hook(partial(_keep_output, seen, name)))
                if isinstance(module, nn.Linear) and HEAD in self.layers:
                    hooks.enter_context(module.register_forward_pre_hook(partial(self._keep_input, seen)))
            belief = _belief(self.model(x))
            logits = self.as_logits(belief, len(x))
            variance = self._variance(belief, logits)
        if missing := [name for name in self.layers if name not in seen]:
            what = "nn.Linear layer" if missing[0] == HEAD else f"layer '{missing[0]}'"
            raise ConfigError(f"The model's forward pass runs no {what}. Name the features' source with layers=[...].")
        names = [*(name + kind for name in self.tapped for kind in (taps.TEXTURE, taps.LAYOUT)), *self.layers]
        features = {name: _with_batch_axis(seen[name], len(x)).float().cpu() for name in names}
        return Outputs(logits.float().cpu(), features, None if variance is None else variance.cpu(), x)

    def _variance(self, belief: Belief, logits: Tensor) -> Tensor | None:
        if isinstance(belief, Moments) and belief.mean.numel() == len(logits):
            slope = 1 if self.probabilities else logits.double().softmax(1).prod(1)
            return slope**2 * belief.variance.flatten().double()
        if isinstance(belief, Moments) and self.probabilities:
            return belief.variance_along(torch.zeros_like(logits).scatter(1, logits.argmax(1, True), 1)).double()
        return predictive_variance_of(belief)

    def _keep_input(self, seen: dict[str, Tensor], module: nn.Linear, args: tuple[Tensor]) -> None:
        seen[HEAD], self.head = args[0].flatten(1, -2).mean(1) if args[0].dim() > 2 else args[0], module


def _with_batch_axis(values: Tensor, count: int) -> Tensor:
    """A model that calls squeeze() loses it on a batch of one."""
    return values.reshape(1, -1) if count == 1 and values.dim() < 2 else values


def _keep_summaries(seen: dict[str, Tensor], name: str, module: nn.Module, args: tuple[Tensor], output: Tensor) -> None:
    seen[name + taps.TEXTURE], seen[name + taps.LAYOUT] = taps.texture(output), taps.layout(args[0])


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
