"""Follows a batch through a model, operation by operation, to see which weights each result was computed with."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from misgiving.utils.tensors import tensors_in

_PRODUCTS = {"addmm", "addmv", "baddbmm", "bmm", "linear", "matmul", "mm", "mv"}


class Channels(NamedTuple):
    """How the last layer with weights laid out its units."""

    width: int
    stride: int
    first: bool


@dataclass(frozen=True, eq=False)
class Step:
    """An operation that applies a matrix of weights to data. `module` is the one that got `operand` as its input."""

    order: int
    operand: Tensor
    result: Tensor
    convolves: bool
    module: str | None
    call: int


@dataclass(frozen=True)
class Origin:
    """Of a tensor that depends on the batch: the last `steps` on its way, and the operations `since` those."""

    steps: frozenset[Step] = frozenset()
    since: frozenset[str] = frozenset()
    depth: int = 0
    channels: Channels | None = None

    @property
    def heads(self) -> list[Step]:
        return sorted(self.steps, key=lambda step: step.order)


class _Call(NamedTuple):
    module: str
    number: int
    size: int
    steps: frozenset[Step] | None


class Dataflow(TorchDispatchMode):
    """Works below Python, so it also sees into TorchScript, exported graphs and functional code.

    A tensor is data if it has an origin, and a constant if it was made from nothing. Any other counts as weights.
    """

    def __init__(self, inputs: Iterable[Any]) -> None:
        super().__init__()
        self._origins = WeakIdKeyDictionary({_memory(x): Origin() for x in tensors_in(inputs)})
        self._open_calls: list[_Call] = []
        self._steps_made = 0
        self.calls = Counter[str]()

    def origin(self, x: Tensor) -> Origin:
        return self._origins.get(_memory(x)) or Origin()

    def enter(self, name: str, module: nn.Module, args: Any, kwargs: Any) -> None:
        x = next(tensors_in([args, kwargs]), None)
        size, steps = (0, None) if x is None else (x.numel(), self.origin(x).steps)
        self._open_calls.append(_Call(name, self.calls[name], size, steps))
        self.calls[name] += 1

    def leave(self, module: nn.Module, args: Any, output: Any) -> None:
        self._open_calls.pop()

    def watch(self, model: nn.Module) -> None:
        """Lets steps name their modules. The hooks stay on `model`."""
        for name, module in hookable(model).items():
            module.register_forward_pre_hook(partial(self.enter, name), with_kwargs=True)
            module.register_forward_hook(self.leave, always_call=True)

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operation(*args, **(kwargs or {}))
        name, results = operation.overloadpacket.__name__.rstrip("_"), list(tensors_in([result]))
        operands = [] if name.endswith("_like") or name.startswith("new_") else list(tensors_in([args, kwargs]))
        data = [x for x in operands if self._origins.get(_memory(x))]
        weights = [x for x in operands if _memory(x) not in self._origins]
        if not results or (operation.is_view and name != "lift_fresh"):
            return result
        if name == "lift_fresh":  # from Python or NumPy, as when a model holds its tokenizer
            origin = Origin() if results[0].dim() else None
        elif data:
            origin = self._joined(data, name)
            packed = any(isinstance(arg, torch.ScriptObject) for arg in args)  # quantised weights
            if packed or any(name in _PRODUCTS or "conv" in name or _is_matrix(x) for x in weights):
                origin = self._stepped(origin, operation, max(data, key=Tensor.numel), results[0])
        elif weights:
            for x in results:
                self._origins.pop(_memory(x), None)
            return result
        else:
            origin = None
        for x in results:
            self._origins[_memory(x)] = origin
        return result

    def _joined(self, data: list[Tensor], name: str) -> Origin:
        """Masks and indices choose among values, but do not bring their own layers along."""
        origins = [self.origin(x) for x in data if x.is_floating_point() or x.is_quantized] or [Origin()]
        steps = frozenset[Step]().union(*(origin.steps for origin in origins))
        since = frozenset([name]).union(*(origin.since for origin in origins))
        return replace(max(origins, key=lambda origin: origin.depth), steps=steps, since=since)

    def _stepped(self, before: Origin, operation: Any, operand: Tensor, result: Tensor) -> Origin:
        entered = operand.numel(), self.origin(operand).steps
        call = next((call for call in reversed(self._open_calls) if (call.size, call.steps) == entered), None)
        convolves, channels = "conv" in operation.__name__, before.channels
        if torch.Tag.pointwise not in operation.tags and not result.is_nested:
            axis = 1 if convolves else -1
            channels = Channels(result.shape[axis], result.stride(axis), convolves)
        self._steps_made += 1
        place = (call.module, call.number) if call else (None, 0)
        step = Step(self._steps_made, _kept(operand), _kept(result), convolves, *place)
        return Origin(frozenset([step]), frozenset(), before.depth + 1, channels)


def hookable(model: nn.Module) -> dict[str, nn.Module]:
    return {name: module for name, module in model.named_modules() if not isinstance(module, torch.jit.ScriptModule)}


def _kept(x: Tensor) -> Tensor:
    """A copy, since the next operation may work in place. An exported graph would not know of one made here."""
    return x if torch.compiler.is_exporting() else x.dequantize() if x.is_quantized else x.clone()


def _memory(x: Tensor) -> object:
    """Views share it, so that a change in place shows in all of them."""
    return x.untyped_storage() if x.layout == torch.strided else x


def _is_matrix(x: Tensor) -> bool:
    """A bias or a scale is none, even if it was expanded."""
    strides = x.stride() if x.layout == torch.strided else x.shape
    return sum(size > 1 and stride > 0 for size, stride in zip(x.shape, strides, strict=True)) > 1
