"""Turns an ordinary CNN into one that carries its moments from layer to layer, under a published rule."""

import operator
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import fx, nn
from torch.nn.modules.conv import _ConvNd

from misgiving.errors import ConversionError
from misgiving.nn import operations as ops
from misgiving.nn.elementwise import as_module, formula, is_elementwise
from misgiving.nn.joining import Add, Affine, Concatenate, Reshape
from misgiving.nn.moments import mean_of
from misgiving.nn.pooling import Mean
from misgiving.nn.tracing import describe, operation_of, trace
from misgiving.nn.weights import Conv, Linear

_WEIGHTED = (nn.Conv1d, nn.Conv2d, nn.Linear)
_PRODUCTS = {
    F.conv1d,
    F.conv2d,
    F.conv3d,
    F.linear,
    torch.einsum,
    torch.matmul,
    torch.mm,
    operator.matmul,
    "matmul",
    "mm",
}


def propagating(
    model: nn.Module, rule: Callable[[nn.Module], nn.Module], variance: float | None, exact_hidden: bool
) -> nn.Module:
    """`rule` makes the layer that stands in for an activation."""
    return _Conversion(trace(model), rule, variance, exact_hidden).run().train(model.training)


class _Conversion:
    """Copies a traced graph node by node. What lies before the first weights stays as it is."""

    def __init__(
        self, traced: fx.GraphModule, rule: Callable[[nn.Module], nn.Module], variance: float | None, exact_hidden: bool
    ) -> None:
        self.traced, self.rule, self.variance, self.exact_hidden = traced, rule, variance, exact_hidden
        self.graph = fx.Graph()
        self.copies: dict[fx.Node, fx.Node] = {}
        self.attributes: dict[str, Any] = {}
        self.unchanged: set[object] = set()
        self.random: set[fx.Node] = set()
        self.elementwise: set[fx.Node] = set()
        self.hidden: set[fx.Node] = set()
        self.data: set[fx.Node] = set()
        for node in traced.graph.nodes:
            if node.op == "placeholder" or self.data.intersection(node.all_input_nodes):
                self.data.add(node)
        for node in reversed(traced.graph.nodes):
            if node in self.hidden or self._is_weighted(node):
                self.hidden.update(node.all_input_nodes)

    def run(self) -> nn.Module:
        for node in self.traced.graph.nodes:
            self.copies[node] = self._translate(node)
        if not self.random:
            raise ConversionError(f"{type(self.traced).__name__} has no convolution or linear layer to convert.")
        converted = fx.GraphModule(self.attributes, self.graph, f"VDP{type(self.traced).__name__}")
        converted.graph.eliminate_dead_code()  # the single steps of fused formulas
        converted.delete_all_unused_submodules()
        converted.recompile()
        return converted

    def _is_weighted(self, node: fx.Node) -> bool:
        return node.op == "call_module" and isinstance(operation_of(self.traced, node), _ConvNd | nn.Linear)

    def _hides_weights(self, node: fx.Node) -> bool:
        """A convolution or a linear layer in another form. Fixed filters, which are buffers, may stay as they are."""
        if node.op == "call_module":
            inside = self.traced.get_submodule(str(node.target)).modules()
            return not self._is_weighted(node) and any(isinstance(module, _ConvNd | nn.Linear) for module in inside)
        return node.target in _PRODUCTS and any(map(self._is_learnt, node.all_input_nodes))

    def _is_learnt(self, node: fx.Node) -> bool:
        if node.op == "get_attr":
            return node.target in dict(self.traced.named_parameters())
        return node.op != "call_module" and node not in self.data and any(map(self._is_learnt, node.all_input_nodes))

    def _translate(self, node: fx.Node) -> fx.Node:
        if self._hides_weights(node):
            raise ConversionError(
                f"The weights of {describe(self.traced, node)} would get no variance. Only nn.Conv1d, nn.Conv2d and "
                "nn.Linear modules are converted under a published rule. convert(model) without a rule takes it."
            )
        if node.op == "output" or not (self._is_weighted(node) or self.random.intersection(node.all_input_nodes)):
            if node.op in ("call_module", "get_attr"):
                self.unchanged.add(node.target)
                owner, _, name = str(node.target).rpartition(".")
                self.attributes[str(node.target)] = getattr(self.traced.get_submodule(owner), name)
            return self._copy(node, self.copies.__getitem__)
        if operation_of(self.traced, node) in ops.SHAPE_QUERIES and node.args[1:] != ("data",):
            return self._copy(node, lambda source: self.graph.call_function(mean_of, (self.copies[source],)))
        self.random.add(node)
        layer, args, kwargs = self._layer_for(node)
        name = str(node.target) if node.op == "call_module" and node.target not in self.unchanged else f"_{node.name}"
        self.attributes.setdefault(name, layer)  # a module that is called twice stays one module
        return self.graph.call_module(name, *fx.map_arg((args, kwargs), self.copies.__getitem__))

    def _copy(self, node: fx.Node, translate: Callable[[fx.Node], fx.Node]) -> fx.Node:
        copied = self.graph.node_copy(node, translate)
        copied.type = None  # annotations that say Tensor no longer hold
        return copied

    def _layer_for(self, node: fx.Node) -> tuple[nn.Module, tuple[Any, ...], dict[str, Any]]:
        operation, args, kwargs = operation_of(self.traced, node), node.args, dict(node.kwargs)
        if isinstance(operation, _WEIGHTED):
            return self._with_gaussian_weights(operation, node), args, kwargs
        if operation in ops.RESHAPES:
            return Reshape(ops.RESHAPES[operation]), args, kwargs
        if "axis" in kwargs:
            kwargs["dim"] = kwargs.pop("axis")
        if operation in ops.CONCATENATIONS:
            return Concatenate(), args, kwargs
        if operation in ops.MEANS and (len(args) > 1 or "dim" in kwargs):
            return Mean(), args, kwargs
        if operation in ops.MODULE_OF_FUNCTION:
            if len(node.all_input_nodes) > 1:
                return ops.SizedAtRunTime(ops.MODULE_OF_FUNCTION[operation]), args, kwargs
            operation = ops.MODULE_OF_FUNCTION[operation](*args[1:], **kwargs)
        if isinstance(operation, nn.Module) and (layer := ops.weightless_layer(operation)) is not None:
            return layer, args[:1], {}
        if is_elementwise(self.traced, node):
            self.elementwise.add(node)
            if self._is_affine(node):
                return Affine(operation), args, {}
            if found := formula(node, self.elementwise):
                return self.rule(as_module(self.traced, *found)), found[:1], {}
            if operation in ops.SUMS and not kwargs:
                return Add(), args, {}
        raise ConversionError(
            f"No published rule carries a variance through {describe(self.traced, node)}. Leave out the rule."
        )

    def _is_affine(self, node: fx.Node) -> bool:
        operation = operation_of(self.traced, node)
        random = [isinstance(operand, fx.Node) and operand in self.random for operand in node.args]
        linear = operation in ops.SUMS | ops.DIFFERENCES | ops.PRODUCTS or (operation in ops.QUOTIENTS and random[0])
        return linear and sum(random) == 1 and not node.kwargs

    def _with_gaussian_weights(self, layer: nn.Conv1d | nn.Conv2d | nn.Linear, node: fx.Node) -> nn.Module:
        if isinstance(layer, nn.Linear):
            return Linear(layer, self.variance, node in self.hidden, self.exact_hidden)
        return Conv(layer, self.variance)
