"""Reads from autograd's graph where a pass applied each weight matrix, and which rows belong to which input.

Unlike hooks on modules, the graph also shows the projections inside attention and those that are called as functions.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge

from misgiving.nn.gradients import Factored, Gradients, OfConvolution, OfOneInput, OfProduct, Summed, Windows

_CONVOLUTION = "ConvolutionBackward0"
# For each operation, the place of the weights among its operands, and where it keeps the data.
_OPERANDS = {_CONVOLUTION: (1, "_saved_input"), "AddmmBackward0": (2, "_saved_mat1"), "MmBackward0": (1, "_saved_self")}
_REORDERING = ("Index", "Gather", "Scatter", "Sort", "Topk", "Take", "MaskedSelect", "MaskedScatter", "PackPadded")
_TRANSPOSE, _CAST = "TBackward0", "ToCopyBackward0"
_MARKS = torch.tensor([sign * 2.0**power for power in range(-4, 4) for sign in (1, -1)])  # products with them are exact
_ROUNDING = 1e-4

# For the shapes of a pass, whether each use has the inputs on its faster axis; None if some use mixes the inputs.
KnownOrders = dict[tuple[Any, ...], list[bool] | None]


def _widened(x: Tensor) -> Tensor:
    return x if x.itemsize > 2 else x.float()


def _by_input(x: Tensor, count: int, interleaved: bool) -> Tensor:
    return x.unflatten(0, (-1, count)).transpose(0, 1) if interleaved else x.unflatten(0, (count, -1))


@dataclass(eq=False)
class _Use:
    """One product or convolution with the weights `name`."""

    name: str
    node: Any
    transposed: bool
    kernel: tuple[int, ...]

    def gradients(self, of_output: Tensor, count: int, interleaved: bool) -> Factored:
        node = self.node
        source = getattr(node, _OPERANDS[node.name()][1])
        output, source = (_by_input(_widened(x), count, interleaved) for x in (of_output, source))
        if node.name() != _CONVOLUTION:
            return OfProduct(output, source, swapped=not self.transposed)
        windows = Windows(self.kernel, node._saved_stride, node._saved_padding, node._saved_dilation)
        return OfConvolution(output, source, windows, node._saved_groups)


def _uses_before(result: Tensor, weights: Mapping[str, Tensor]) -> tuple[list[_Use], set[str], bool]:
    """Latest first; the weights that also reach the result in another way; and whether data may decide rows' order."""
    names = {id(weight): name for name, weight in weights.items()}
    uses, otherwise, waiting, seen = [], set(), [result.grad_fn], {result.grad_fn, None}
    while waiting and (node := waiting.pop()) is not None:
        sources = [source for source, _ in node.next_functions]
        if node.name() in _OPERANDS and not getattr(node, "_saved_transposed", False):
            place, transposed = _OPERANDS[node.name()][0], False
            source = sources[place]
            while source is not None and source.name() in (_TRANSPOSE, _CAST):
                transposed ^= source.name() == _TRANSPOSE
                source = source.next_functions[0][0]
            if name := names.get(id(getattr(source, "variable", None))):
                uses.append(_Use(name, node, transposed, weights[name].shape[2:]))
                del sources[place]
        elif name := names.get(id(getattr(node, "variable", None))):
            otherwise.add(name)
        waiting += (new := [source for source in dict.fromkeys(sources) if source not in seen])
        seen.update(new)
    may_reorder = any(node.name().startswith(_REORDERING) for node in seen if node is not None)
    return sorted(uses, key=lambda use: -use.node._sequence_nr()), otherwise, may_reorder


class Pass(NamedTuple):
    """What a network returned for a number of `inputs`, with the `weights` whose gradients are wanted."""

    result: Any
    inputs: int
    weights: Mapping[str, Tensor]
    known: KnownOrders


class Recording:
    """The way to one `result` of a pass. One backward pass along it gives each input's own gradients."""

    def __init__(self, result: Tensor, made_in: Pass) -> None:
        self.result, self.count, self.weights, self.known = result, made_in.inputs, made_in.weights, made_in.known
        uses, self.unfactored, self.may_reorder = _uses_before(result, self.weights)
        self.uses = [use for use in uses if use.name not in self.unfactored]

    def gradients(self, direction: Tensor, differentiable: bool = False) -> dict[str, Gradients] | None:
        """Of ⟨direction, result⟩, by the weights' names. None if the inputs' shares cannot be told apart."""
        if self.unfactored and self.count > 1:
            return None
        found = self._backward(direction, differentiable)
        if (orders := self._orders(direction, found)) is None:
            return None
        parts = defaultdict[str, list[Factored]](list)
        for use, gradient, interleaved in zip(self.uses, found, orders, strict=False):
            parts[use.name].append(use.gradients(gradient, self.count, interleaved))
        whole = zip(sorted(self.unfactored), found[len(self.uses) :], strict=True)
        return {name: uses[0] if len(uses) == 1 else Summed(uses) for name, uses in parts.items()} | {
            name: OfOneInput(_widened(gradient)) for name, gradient in whole
        }

    def _backward(self, direction: Tensor, differentiable: bool = False) -> tuple[Tensor, ...]:
        targets: list[Any] = [GradientEdge(use.node, 0) for use in self.uses]
        targets += [self.weights[name] for name in sorted(self.unfactored)]
        if not targets:
            return ()
        seed = direction.to(self.result.dtype).reshape(self.result.shape)
        return torch.autograd.grad(self.result, targets, seed, retain_graph=True, create_graph=differentiable)

    @torch.no_grad()
    def _orders(self, direction: Tensor, found: tuple[Tensor, ...]) -> list[bool] | None:
        """Tokens lie with their input, or interleaved with the other inputs'. Scaling each input's direction by a
        mark of its own shows which, since the marks come out again on that input's rows."""
        count = self.count
        if count == 1:
            return [False] * len(self.uses)
        if (key := (count, *((use.name, len(x)) for use, x in zip(self.uses, found, strict=True)))) in self.known:
            return self.known[key]
        places = torch.randperm(max(count, len(_MARKS)), generator=torch.Generator().manual_seed(0))[:count]
        marks = _MARKS[places % len(_MARKS)].to(direction).unsqueeze(1)
        orders, is_certain = [], not self.may_reorder
        for plain, marked in zip(found, self._backward(direction * marks), strict=True):
            fitting = [order for order in (False, True) if _carries(marks, plain, marked, order)]
            if not fitting:
                self.known[key] = None
                return None
            is_certain &= bool(plain.isfinite().all()) and (len(fitting) == 1 or len(plain) == count)
            orders.append(fitting[0])
        if is_certain:
            self.known[key] = orders
        return orders


def _carries(marks: Tensor, plain: Tensor, marked: Tensor, interleaved: bool) -> bool:
    if len(plain) % len(marks):
        return False
    before, after = (
        _by_input(_widened(x).flatten(1).nan_to_num(0, 0, 0), len(marks), interleaved) for x in (plain, marked)
    )
    return bool((after - before * marks.unsqueeze(2)).norm() <= _ROUNDING * after.norm())
