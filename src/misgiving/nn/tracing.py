"""An ordinary network as a graph in which nothing is changed in place."""

import operator
from collections.abc import Callable
from inspect import signature
from typing import Any

import torch
from torch import Tensor, fx, nn

from misgiving.errors import ConversionError
from misgiving.nn.activations import Rectifier
from misgiving.nn.ngrams import HashedNgrams
from misgiving.nn.preparation import plain_copy
from misgiving.nn.spectrogram import Centre, Spectrogram
from misgiving.nn.standardising import LocalContrast, Standardise


class _Proxy(fx.Proxy):
    def __iadd__(self, other: Any) -> fx.Proxy:
        # fx would record `a += b` as `a + b`, and other names for `a` would miss the change.
        return self.tracer.create_proxy("call_method", "add_", (self, other), {})


class _Tracer(fx.Tracer):
    """Calls the model as its user does, hooks included, with its required arguments alone."""

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return isinstance(
            m, Rectifier | Spectrogram | Centre | HashedNgrams | LocalContrast | Standardise
        ) or super().is_leaf_module(m, module_qualified_name)

    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Proxy(node, self)

    def create_args_for_root(self, root_fn: Any, is_module: bool, concrete_args: Any = None) -> Any:
        parameters = signature(self.root.forward).parameters.values()
        required = [p.name for p in parameters if p.default is p.empty and p.kind == p.POSITIONAL_OR_KEYWORD]
        return lambda *inputs: self.root(*inputs), [
            self.create_proxy("placeholder", name, (), {}) for name in required or ["x"]
        ]

    def call_module(self, m: nn.Module, forward: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = self.path_of_module(m)
        if m is self.root:
            return forward(*args, **kwargs)
        if not self.is_leaf_module(m, name):
            return super().call_module(m, forward, args, kwargs)
        # fx would keep a leaf's hooks out of the graph. Here torch runs them around the node that stands for it.
        replaced = vars(m).get("forward")
        m.forward = replaced or (lambda *args, **kwargs: self.create_proxy("call_module", name, args, kwargs))
        try:
            return forward(*args, **kwargs)
        finally:
            if replaced is None:
                del m.forward


def trace(model: nn.Module) -> fx.GraphModule:
    """A traced copy of `model`, with methods as functions and with in-place operations made ordinary."""
    root = plain_copy(model)
    title = type(root).__name__
    if _Tracer().is_leaf_module(root, ""):
        root = nn.Sequential(root).eval()
    try:
        traced = fx.GraphModule(root, _Tracer().trace(root), title)
    except Exception as error:  # the model's own code runs on stand-ins, and may fail in any way
        raise ConversionError(f"torch.fx cannot follow {title}.forward and its hooks: {error}") from error
    for module in traced.modules():  # their work is in the graph now
        module._forward_pre_hooks.clear()
        module._forward_hooks.clear()
    in_place = {name for name, module in traced.named_modules() if getattr(module, "inplace", False)}
    for name in in_place:
        traced.get_submodule(name).__dict__["inplace"] = False
    for node in traced.graph.nodes:
        if node.target in in_place if node.op == "call_module" else _undo_in_place(node):
            node.args[0].replace_all_uses_with(node, lambda user, node=node: user > node)
    traced.graph.eliminate_dead_code()  # what hooks only looked at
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
