"""Runs any classifier and takes its logits, features and variance in one pass."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from misgiving.errors import DataError, MisgivingError, ModelError
from misgiving.features import maps
from misgiving.features.dataflow import Dataflow
from misgiving.features.model_map import LAST_LINEAR, FeatureSource, ModelMap, activations_in
from misgiving.features.outputs import WITNESS, Outputs
from misgiving.nn import Belief, Moments, Samples, log_odds, logits_of
from misgiving.nn.precision import without_tf32
from misgiving.nn.replica import name_in_replica, replicate
from misgiving.nn.softmax import probability_variance
from misgiving.nn.standardising import Standardise
from misgiving.utils.batches import Inputs, count_of, describe_shapes, map_columns, pieces_of, take


@dataclass
class _Captured:
    """What the hooks saw in one pass. A source has its values and, where it needs that, the head's output."""

    values: dict[FeatureSource, tuple[Tensor, Tensor | None]] = field(default_factory=dict)
    calls: dict[FeatureSource, int] = field(default_factory=dict)
    textures: dict[str, Tensor] = field(default_factory=dict)
    layouts: dict[str, Tensor] = field(default_factory=dict)


_captured: ContextVar[_Captured | None] = ContextVar("captured", default=None)


def _keep_values(source: FeatureSource, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
    if (captured := _captured.get()) is None:
        return
    call = captured.calls[source] = captured.calls.get(source, -1) + 1
    values = activations_in((args, kwargs) if source.side == "input" else output, source.pooling)
    if source.call in (-1, call) and values is not None:
        scores = activations_in(output) if source.pooling == "predicting" else None
        # Copies, because the next layer may work in place. A Bayesian model runs with autograd on.
        captured.values[source] = values.detach().clone(), None if scores is None else scores.detach().clone()


def _keep_summaries(name: str, module: nn.Module, args: Any, kwargs: Any, output: Tensor) -> None:
    if (captured := _captured.get()) is not None:
        captured.textures[name] = maps.texture(output.detach())
        captured.layouts[name] = maps.layout((args[0] if args else kwargs["input"]).detach())


def weight_of(model: nn.Module) -> Tensor:
    """One that shows the model's device and precision."""
    return next((x for x in chain(model.parameters(), model.buffers()) if x.is_floating_point()), torch.zeros(()))


def placed(inputs: Inputs, like: Tensor) -> Inputs:
    """On the model's device and in its precision; a copy, since some models normalise their inputs in place."""

    def place(x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        return x.to(dtype=like.dtype if x.is_floating_point() else x.dtype, copy=True).to(like.device)

    return map_columns(place, inputs)


def arguments_for(inputs: Inputs, unpack: bool) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if unpack and isinstance(inputs, dict | tuple):
        return ((), inputs) if isinstance(inputs, dict) else (inputs, {})
    return (inputs,), {}


def call(model: nn.Module, inputs: Inputs, unpack: bool) -> Any:
    args, kwargs = arguments_for(inputs, unpack)
    try:
        return model(*args, **kwargs)
    except MisgivingError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        raise DataError(f"The model fails on inputs of shape {describe_shapes(inputs)}, with {cause}") from error


class Extractor(nn.Module):
    """From a batch of inputs to its `Outputs`.

    It runs replicas that share the model's parameters, one for each thread that is calling. So the model itself is
    never hooked or switched to eval mode, and may even keep values on itself during a pass. A `witness` adds
    features of its own.
    """

    def __init__(self, model: nn.Module, model_map: ModelMap, witness: nn.Module | None = None) -> None:
        super().__init__()
        self.model, self.map = replicate(model), model_map
        self.witness = witness and witness.to(weight_of(self.model).device)
        self._like = [weight_of(self.model)]  # in a list, or it would be registered a second time
        self._idle: list[nn.Module] = []
        for source in model_map.sources:
            for module in self._modules_named(source.module):
                module.register_forward_hook(partial(_keep_values, source), with_kwargs=True)
        for name in model_map.convolutions:
            for module in self._modules_named(name):
                module.register_forward_hook(partial(_keep_summaries, name), with_kwargs=True)

    def _modules_named(self, name: str | None) -> list[nn.Module]:
        if name is None or name == LAST_LINEAR:
            return [module for module in self.model.modules() if name and isinstance(module, nn.Linear)]
        if (found := name_in_replica(name, self.model)) is None:
            raise ModelError(f"The monitor reads the layer '{name}', which this model lacks. Is it wrapped as before?")
        return [self.model.get_submodule(found)]

    @property
    def head(self) -> nn.Linear | None:
        """The linear map from the embedding to the logits, if there is one: a copy on the CPU, with a bias."""
        last = self.map.sources[-1]
        found = self._modules_named(last.module) if last.side == "input" else []
        inside = [inner for module in found for inner in module.modules()]
        if len(linear := [layer for layer in inside if isinstance(layer, nn.Linear)]) != 1:
            return None
        weight = linear[0].weight.detach().cpu().float()
        bias = torch.zeros(len(weight)) if linear[0].bias is None else linear[0].bias.detach().cpu().float()
        for layer in (layer for layer in inside if isinstance(layer, Standardise)):
            weight = weight / layer.deviation.cpu()
            bias = bias - weight @ layer.centre.cpu()
        head = nn.Linear(weight.shape[1], len(weight), device="meta")
        head.weight, head.bias = nn.Parameter(weight.clone(), False), nn.Parameter(bias.clone(), False)
        return head

    @contextmanager
    def replica(self) -> Iterator[nn.Module]:
        """The model in eval mode and full precision, for this thread alone."""
        if torch.compiler.is_exporting():
            yield self.model
            return
        try:
            model = self._idle.pop()
        except IndexError:
            model = replicate(self.model)
        with ExitStack() as stack:
            stack.callback(self._idle.append, model)
            if (like := self._like[0]).is_cuda:
                stack.enter_context(without_tf32())
            if torch.is_autocast_enabled(like.device.type):
                stack.enter_context(torch.autocast(like.device.type, enabled=False))
            yield model

    def logits(self, inputs: Inputs) -> Tensor:
        """Differentiable, for inputs that are on the model's device."""
        with self.replica() as model:
            return self.map.logits_in(call(model, inputs, self.map.unpack), count_of(inputs))

    def forward(self, inputs: Inputs) -> Outputs:
        with torch.no_grad(), self.replica() as model:
            outputs = self._of_the_model(model, inputs)
            second = {} if self.witness is None else {WITNESS: self.witness(inputs)}
        return replace(outputs, features=second | outputs.features, inputs=inputs)

    def _of_the_model(self, model: nn.Module, inputs: Inputs) -> Outputs:
        parts = [self._run(model, piece) for piece in self._pieces(inputs)]
        return parts[0] if len(parts) == 1 else Outputs.join(parts)

    def on_device(self, inputs: Inputs | None) -> Any:
        assert inputs is not None
        return placed(inputs, self._like[0])

    def _pieces(self, inputs: Inputs) -> Iterator[Inputs]:
        if self.map.one_at_a_time and self.map.padding:
            return self.map.padding.rows(inputs, count_of(inputs))
        return pieces_of(inputs, 1 if self.map.one_at_a_time else None)

    def _run(self, model: nn.Module, inputs: Inputs) -> Outputs:
        count, model_map = count_of(inputs), self.map
        if model_map.needs_two and not torch.compiler.is_exporting() and count == 1:
            return self._run(model, take(inputs, [0, 0]))[:1]
        inputs, captured = self.on_device(inputs), _Captured()
        mask = model_map.mask(inputs)
        unhooked = [source for source in model_map.sources if source.module is None]
        token = _captured.set(captured)
        try:
            with Dataflow([inputs]) if unhooked else nullcontext() as flow:
                belief = model_map.belief_in(call(model, inputs, model_map.unpack))
        finally:
            _captured.reset(token)
        for source in unhooked:
            assert flow is not None
            step = flow.origin(logits_of(belief)).heads[source.call]
            captured.values[source] = step.operand, step.result
        outputs = self.read_belief(belief, count)
        textures, layouts = (
            {name: summaries[name].cpu() for name in model_map.convolutions}
            for summaries in (captured.textures, captured.layouts)
        )
        features = self._features(captured, outputs.logits.to(logits_of(belief).device), mask)
        return replace(outputs, features=features, textures=textures, layouts=layouts)

    def read_belief(self, belief: Belief, count: int) -> Outputs:
        """All that follows from the model's result alone."""
        logits, draws = self.map.scores.logits(logits_of(belief).reshape(count, -1).float()), None
        if isinstance(belief, Samples):
            draws = belief.draws.transpose(0, 1).float()
            logits = logits + draws.logsumexp(2).mean(1, keepdim=True) if self.map.keeps_energy else logits
        variance, odds_variance = self._variances(belief, logits)
        draws = None if draws is None else draws.cpu()
        return Outputs(logits.cpu(), {}, variance, draws=draws, odds_variance=odds_variance)

    def _features(self, captured: _Captured, logits: Tensor, mask: Tensor | None) -> dict[str, Tensor]:
        """A model with several heads has their inputs side by side."""
        parts = defaultdict(list)
        for source in self.map.sources:
            if source not in captured.values:
                raise ModelError(f"The model skipped its layer '{source.module}'. Name one that always runs in layers.")
            parts[source.layer].append(source.pooled(*captured.values[source], logits, mask))
        return {layer: torch.cat(values, 1).cpu() for layer, values in parts.items()}

    def _variances(self, belief: Belief, logits: Tensor) -> tuple[Tensor | None, Tensor | None]:
        """Those of the predicted class's probability, and of its log odds."""
        if isinstance(belief, Samples):
            return belief.predictive_variance().cpu(), belief.log_odds().var(0).cpu()
        if not isinstance(belief, Moments):
            return None, None
        of_odds, logits = self.map.scores.log_odds_variance(belief).cpu(), logits.cpu().double()
        is_own_odds = self.map.scores.meaning == "sigmoids"
        odds = logits.amax(1) if is_own_odds else log_odds(logits, logits.argmax(1))
        return probability_variance(odds, of_odds), of_odds
