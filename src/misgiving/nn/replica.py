"""Copies of someone's model that can be hooked and switched to eval mode while the original goes on serving."""

import copy
from collections import OrderedDict, defaultdict
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor, nn

_COMPILED = "_orig_mod"


def unwrapped(model: nn.Module) -> nn.Module:
    """The model inside torch.compile, DataParallel and DistributedDataParallel."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    inner = dict(model.named_children()).get(_COMPILED)
    return model if inner is None else unwrapped(inner)


def name_in_replica(name: str, replica: nn.Module) -> str | None:
    """A layer's name, which the user may have given with the wrappers around it."""
    known = dict(replica.named_modules())
    for wrappers in ((), (_COMPILED,), (_COMPILED, "module")):
        if (bare := ".".join(part for part in name.split(".") if part not in wrappers)) in known:
            return bare
    return None


def replicate(model: nn.Module, own_parameters: bool = False) -> nn.Module:
    """An unwrapped copy in eval mode, with hooks and buffers of its own. By default it shares the parameters.

    copy.deepcopy would fail on locks and pruned weights, copy any data set that a module holds, and leave closures
    pointing at the original.
    """
    with torch.inference_mode(False):
        replica = _Replication(model, own_parameters).run()
    for module in replica.modules():
        module.training = False  # eval() can be overridden to change the weights, or to raise
    return replica


class _Replication:
    def __init__(self, model: nn.Module, own_parameters: bool) -> None:
        self.model = model
        self.copies: dict[int, Any] = {id(buffer): buffer.detach().clone() for buffer in model.buffers()}
        if own_parameters:
            self.copies |= {id(p): nn.Parameter(p.detach().clone(), p.requires_grad) for p in model.parameters()}
        self.cells: list[tuple[CellType, CellType]] = []
        # An object that collects activations through its hooks belongs to the model as much as a layer does.
        hooks = [hook for module in model.modules() for hook in module._forward_hooks.values()]
        self.hook_owners = {id(getattr(getattr(hook, "func", hook), "__self__", model)) for hook in hooks}

    def run(self) -> nn.Module:
        replica = self._copy(self.model)
        for original, cell in self.cells:
            with suppress(ValueError):  # an empty cell
                cell.cell_contents = self.copies.get(id(original.cell_contents), original.cell_contents)
        return replica

    def _copy(self, value: Any) -> Any:
        if id(value) not in self.copies and not isinstance(value, str | int | float | Tensor | None):
            self.copies[id(value)] = self._new(value)
        return self.copies.get(id(value), value)

    def _new(self, value: Any) -> Any:
        if isinstance(value, torch.jit.ScriptModule):
            return copy.deepcopy(value)
        if isinstance(value, nn.Module) and (inner := unwrapped(value)) is not value:
            return self._copy(inner)
        if isinstance(value, nn.Module) or (id(value) in self.hook_owners and hasattr(value, "__dict__")):
            new = self.copies[id(value)] = object.__new__(type(value))
            vars(new).update({name: self._copy(item) for name, item in vars(value).copy().items()})
            vars(new).pop("_compiled_call_impl", None)  # from Module.compile(); it would call the original
            return new
        if type(value) in (dict, OrderedDict, defaultdict, list):
            new = self.copies[id(value)] = copy.copy(value)
            for key in range(len(new)) if isinstance(new, list) else list(new):
                new[key] = self._copy(new[key])
            return new
        if type(value) is tuple:
            return tuple(map(self._copy, value))
        return self._rebound(value)

    def _rebound(self, value: Any) -> Any:
        if isinstance(value, MethodType):
            return MethodType(value.__func__, self._copy(value.__self__))
        if type(value) is partial:
            new: Any = partial(self._copy(value.func), *self._copy(value.args), **self._copy(value.keywords))
        elif isinstance(value, FunctionType) and value.__closure__:
            cells = tuple(CellType() for _ in value.__closure__)
            self.cells += zip(value.__closure__, cells, strict=True)
            new = FunctionType(value.__code__, value.__globals__, value.__name__, value.__defaults__, cells)
            new.__kwdefaults__ = value.__kwdefaults__
        else:
            return value
        vars(new).update(vars(value))
        return new
