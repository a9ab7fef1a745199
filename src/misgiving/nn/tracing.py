"""An ordinary network as a graph in which nothing is changed in place."""

import copy
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn

from misgiving.errors import ConversionError
from misgiving.nn.activations import Rectifier
from misgiving.nn.spectrogram import Centre, Spectrogram


class _Proxy(fx.Proxy):
    def __iadd__(self, other: Any) -> fx.Proxy:
        # fx would record `a += b` as `a + b`, and other names for `a` would miss the change.
        return self.tracer.create_proxy("call_method", "add_", (self, other), {})


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return isinstance(m, Rectifier | Spectrogram | Centre) or super().is_leaf_module(m, module_qualified_name)

    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Proxy(node, self)


def trace(model: nn.Module) -> fx.GraphModule:
    """A traced copy of `model`, with methods as functions and with in-place operations made ordinary."""
    root = copy.deepcopy(model).eval()
    if _Tracer().is_leaf_module(root, ""):
        root = nn.Sequential(root)
    try:
        traced = fx.GraphModule(root, _Tracer().trace(root), type(model).__name__)
    except (fx.proxy.TraceError, RuntimeError, TypeError) as error:
        raise ConversionError(f"torch.fx cannot follow {type(model).__name__}.forward: {error}") from error
    in_place = {name for name, module in traced.named_modules() if getattr(module, "inplace", False)}
    for name in in_place:
        traced.get_submodule(name).__dict__["inplace"] = False
    for node in traced.graph.nodes:
        if node.target in in_place if node.op == "call_module" else _undo_in_place(node):
            node.args[0].replace_all_uses_with(node, lambda user, node=node: user > node)
    return traced


def _undo_in_place(node: fx.Node) -> bool:
    if node.op not in ("call_function", "call_method"):
        return False
    name = node.target if isinstance(node.target, str) else node.target.__name__
    if node.kwargs.get("inplace"):
        node.update_kwarg("inplace", False)
    elif name == "add_":
        node.op, node.target = "call_function", operator.add
    elif name.endswith("_") and node.op == "call_method" and hasattr(Tensor, name[:-1]):
        node.target = name[:-1]
    elif name.endswith("_") and hasattr(torch.nn.functional, name[:-1]):
        node.target = getattr(torch.nn.functional, name[:-1])
    else:
        return False
    return True


def operation_of(traced: fx.GraphModule, node: fx.Node) -> Callable[..., Any]:
    """The module, function or unbound method that a node calls."""
    if not isinstance(node.target, str):
        return node.target
    return traced.get_submodule(node.target) if node.op == "call_module" else getattr(Tensor, node.target)


def describe(traced: fx.GraphModule, node: fx.Node) -> str:
    """The operation and its place, for an error message."""
    operation = operation_of(traced, node)
    if node.op == "call_module":
        return f"{operation!r} at '{node.target}'"
    owners = list(node.meta.get("nn_module_stack", {}).values())
    return f"{operation.__name__}() in the forward of '{owners[-1][0] if owners else type(traced).__name__}'"
