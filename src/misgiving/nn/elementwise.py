"""Finds the activations of a traced network, also those written as formulas such as x * sigmoid(x)."""

import operator

import torch
from torch import fx, nn

from misgiving.nn.activations import ELU, Rectifier, ReLU
from misgiving.nn.operations import DIFFERENCES, PRODUCTS, QUOTIENTS, RELUS, SUMS
from misgiving.nn.tracing import operation_of

_ARITHMETIC = SUMS | DIFFERENCES | PRODUCTS | QUOTIENTS | {operator.pow, torch.maximum, torch.minimum}


def is_elementwise(traced: fx.GraphModule, node: fx.Node) -> bool:
    """Whether each output depends on the inputs at its own position alone. Unknown operations are tried out."""
    operation = operation_of(traced, node)
    if isinstance(operation, Rectifier | nn.PReLU | nn.RReLU) or operation in _ARITHMETIC:
        return True
    if len(node.all_input_nodes) != 1 or (isinstance(operation, nn.Module) and operation.state_dict()):
        return False

    def call(x: torch.Tensor) -> torch.Tensor:
        return operation(*fx.map_arg(node.args, lambda _: x), **fx.map_arg(node.kwargs, lambda _: x))

    probe = torch.arange(120.0).mul(7).sin().mul(3).view(2, 3, 4, 5).requires_grad_()
    try:
        together, apart = call(probe), call(probe.view(-1, 1, 1, 1))
        agree = together.shape == probe.shape and torch.allclose(together.flatten(), apart.flatten(), 1e-4, 1e-6, True)
        return agree and together.requires_grad
    except Exception:  # whatever cannot take a bare tensor of any shape is no activation
        return False


def formula(node: fx.Node, elementwise: set[fx.Node]) -> tuple[fx.Node, list[fx.Node]] | None:
    """If all of `node`'s inputs are elementwise functions of one earlier node: that node, and the steps from it."""
    steps, frontier = [node], set(node.all_input_nodes)
    while len(frontier) > 1:
        latest = max(frontier)
        if latest not in elementwise:
            return None
        steps.append(latest)
        frontier = (frontier - {latest}) | set(latest.all_input_nodes)
    return frontier.pop(), steps[::-1]


def as_module(traced: fx.GraphModule, source: fx.Node, steps: list[fx.Node]) -> nn.Module:
    """The steps as one function of `source`."""
    if len(steps) == 1:
        operation = operation_of(traced, steps[0])
        if isinstance(operation, nn.ReLU) or operation in RELUS:
            return ReLU()
        if isinstance(operation, nn.ELU) and operation.alpha == 1:
            return ELU()
        if isinstance(operation, nn.Module):
            return operation
    graph = fx.Graph()
    copies = {source: graph.placeholder("x")}
    for step in steps:
        copies[step] = graph.node_copy(step, copies.__getitem__)
    graph.output(copies[steps[-1]])
    return fx.GraphModule(traced, graph, "Formula")
