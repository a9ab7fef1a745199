"""Finds a model's heads and convolutions, and the axes of its layers, by watching two passes of different sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from misgiving.errors import ConfigError, ModelError
from misgiving.features import maps
from misgiving.features.dataflow import Channels, Dataflow, Step, hookable
from misgiving.features.extractor import call, placed, weight_of
from misgiving.features.model_map import HEAD, FeatureSource, ModelMap, activations_in
from misgiving.nn import Samples, logits_of
from misgiving.nn.replica import name_in_replica, replicate
from misgiving.utils.batches import Inputs, count_of, take

_CLASS_TOKEN = ":cls"
_SAME_SCORES = 1e-4


def layer_names(layers: str | Sequence[str] | None) -> list[str]:
    return [layers] if isinstance(layers, str) else [str(layer) for layer in layers or [HEAD]]


def modules_of(model: nn.Module, layers: Sequence[str]) -> dict[str, str]:
    """The module that each named layer stands for."""
    modules, known = {}, hookable(model)
    for layer in (layer for layer in layers if layer != HEAD):
        if (name := name_in_replica(layer.removesuffix(_CLASS_TOKEN), model)) is None:
            raise ConfigError(
                f"The model has no layer '{layer}'. Its last layers are: {', '.join([*known][1:][-20:])}."
            )
        if name not in known:
            raise ModelError(
                f"'{layer}' lies inside TorchScript, where layers cannot be read by name. Name no layer, which "
                "takes the head's input, or give the model as it was before it was scripted."
            )
        modules[layer] = name
    return modules


@dataclass
class _Pass:
    """What one batch showed. `depths` are those of the convolutions."""

    count: int
    outputs: dict[str, tuple[Tensor, Channels | None]] = field(default_factory=dict)
    inputs: dict[tuple[str, int], tuple[Tensor, Tensor | None]] = field(default_factory=dict)
    depths: dict[str, int] = field(default_factory=dict)
    heads: list[Step] = field(default_factory=list)
    calls: dict[str, int] = field(default_factory=dict)
    logits: Tensor = field(init=False)
    sampled: bool = False


@torch.no_grad()
def _watch(
    original: nn.Module, model_map: ModelMap, inputs: Inputs, named: Sequence[str], heads: Sequence[Step]
) -> _Pass:
    """`heads` come from an earlier pass, and say whose inputs are worth keeping."""
    model, seen = replicate(original), _Pass(count_of(inputs))
    inputs = placed(inputs, weight_of(model))
    flow, head_modules = Dataflow([inputs]), {step.module for step in heads}

    def note(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        if name in named and (values := activations_in(output)) is not None:
            channels = None if isinstance(module, nn.RNNBase) else flow.origin(values).channels
            seen.outputs[name] = values.detach().clone(), channels
        if name in head_modules and (values := activations_in((args, kwargs))) is not None:
            scores = activations_in(output)
            seen.inputs[name, flow.calls[name] - 1] = (
                values.detach().clone(),
                None if scores is None else scores.detach().clone(),
            )
        is_convolution = isinstance(module, nn.Conv1d | nn.Conv2d)
        if is_convolution and len(output) == seen.count and output.shape[2:].numel() > 1:
            seen.depths.setdefault(name, flow.origin(output).depth)

    flow.watch(model)
    for name, module in hookable(model).items():
        module.register_forward_hook(partial(note, name), with_kwargs=True)
    with flow:
        belief = model_map.belief_in(result := call(model, inputs, model_map.unpack))
    seen.sampled = isinstance(belief, Samples)
    seen.heads = flow.origin(belief.draws if isinstance(belief, Samples) else logits_of(belief)).heads
    seen.calls, seen.logits = flow.calls, model_map.logits_in(result, seen.count)
    return seen


def _with_axes(source: FeatureSource, larger: Tensor, smaller: Tensor, channels: Channels | None) -> FeatureSource:
    """`larger` is for three inputs, and `smaller` for the first two of them."""
    batch_axes = [axis for axis, size in enumerate(larger.shape) if size != smaller.shape[axis]]
    batch_axes = [axis for axis in batch_axes if 2 * larger.shape[axis] == 3 * smaller.shape[axis]]
    if not batch_axes or not larger.is_floating_point():
        raise ModelError(
            f"For 3 inputs, '{source.module or source.layer}' has {larger.dtype} values of shape {list(larger.shape)}, "
            "which are no features of each input. Name another layer, as in layers=['encoder']."
        )
    others = [axis for axis in range(larger.dim()) if axis != batch_axes[0]] or [0]
    if channels is not None:
        # Layers that normalise or pool keep the count of channels, and permutations keep their stride.
        others = [axis for axis in others if larger.shape[axis] == channels.width] or others
        others = [axis for axis in others if larger.stride(axis) == channels.stride and len(others) > 1] or others
    axis = others[0] if channels is not None and channels.first else others[-1]
    source = replace(source, batch_axis=batch_axes[0], channel_axis=-1 if axis == larger.dim() - 1 else axis)

    def disagreement(option: FeatureSource) -> float:
        first, second = option.positions(larger, 3)[:2], option.positions(smaller, 2)
        return float((first.float().mean(1) - second.float().mean(1)).abs().sum())

    return min(source, replace(source, batch_last=True), key=disagreement)


def _head_sources(larger: _Pass, smaller: _Pass) -> list[tuple[FeatureSource, int]]:
    """With the number of positions that each is pooled over."""
    found: dict[object, tuple[FeatureSource, Tensor]] = {}
    for place, step in enumerate(larger.heads):
        if step.module is None:
            source = FeatureSource(HEAD, None, "input", place)
            values, scores = step.operand, step.result
            fewer = smaller.heads[place].operand
        else:
            # A sampled model ends with a pass that no noise touches, for the sake of its features.
            last = larger.sampled or step.call == larger.calls[step.module] - 1
            source = FeatureSource(HEAD, step.module, "input", -1 if last else step.call)
            (values, given), (fewer, _) = larger.inputs[step.module, step.call], smaller.inputs[step.module, step.call]
            scores = step.result if given is None else given
        channels = Channels(step.operand.shape[1], 0, True) if step.convolves else None
        source = _with_axes(source, values, fewer, channels)
        positions = source.positions(values, 3)
        if positions.shape[1] > 1 and (predicting := _predicting(source, positions, scores, larger.logits)):
            source = predicting
        if not any(torch.equal(positions, other) for _, other in found.values()):
            found[step.module or place] = source, positions
    if not found:
        raise ModelError(
            "The model's class scores cannot be traced to a layer with weights. Name the layer that gives its "
            "features, as in layers=['encoder']."
        )
    return [(source, positions.shape[1]) for source, positions in found.values()]


def _predicting(source: FeatureSource, positions: Tensor, scores: Tensor, logits: Tensor) -> FeatureSource | None:
    """The source for a head that scores every token while the model returns one of them, as GPT-2 does."""
    width = scores.numel() // positions.shape[:2].numel() if scores.dim() > 1 else 0
    if width > logits.shape[1] and scores.dim() == 3:
        by_token = source.positions(scores.float(), 3)
        gaps = [(by_token - column[:, None, None]).abs().amin(1).amax(0) for column in logits.T]
        source = replace(source, columns=tuple(int(gap.argmin()) for gap in gaps))
    elif width not in (1, logits.shape[1]):
        return None
    matches = source.distances(scores, logits).amin(1).max() <= _SAME_SCORES * logits.abs().max()
    return replace(source, pooling="predicting") if matches else None


def with_features(model: nn.Module, model_map: ModelMap, inputs: Inputs, layers: Sequence[str]) -> ModelMap:
    """`model_map` with the sources of these `layers`, and the convolutions to summarise."""
    modules, rows = modules_of(model, layers), [row % count_of(inputs) for row in range(3)]
    look = partial(_watch, model, model_map, named=list(modules.values()))
    heads = look(take(inputs, rows[:2]), heads=[]).heads if HEAD in layers else []
    larger, smaller = look(take(inputs, rows), heads=heads), look(take(inputs, rows[:2]), heads=heads)
    found: list[tuple[FeatureSource, int]] = []
    for layer in layers:
        if layer == HEAD:
            found += _head_sources(larger, smaller)
            continue
        if modules[layer] not in larger.outputs:
            raise ConfigError(
                f"The model's forward pass does not call the layer '{layer}'. Name one inside or after it."
            )
        (values, channels), (fewer, _) = larger.outputs[modules[layer]], smaller.outputs[modules[layer]]
        source = FeatureSource(layer, modules[layer], "output")
        source = _with_axes(source, values, fewer, channels)
        source = replace(source, pooling="first" if layer.endswith(_CLASS_TOKEN) else "mean")
        found.append((source, source.positions(values, 3).shape[1]))
    model_map = replace(model_map, sources=tuple(source for source, _ in found))
    mask = model_map.mask(inputs)
    if mask is None:
        return replace(model_map, convolutions=tuple(maps.spread_over(larger.depths)))
    # Where a layer has other positions than the input, as after a stride, only running unpadded leaves padding out.
    unmatched = any(source.pooling == "mean" and count not in (1, mask.shape[1]) for source, count in found)
    return replace(model_map, one_at_a_time=unmatched)
