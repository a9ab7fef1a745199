"""Running someone's model without changing it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Eval mode for the block; afterwards each module is in the mode it came in."""
    training = [module for module in model.modules() if module.training]
    if training:
        model.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True


def input_gradient(objective: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """The gradient of each sample's objective by its input. Works in inference mode, and leaves no `.grad` behind."""
    with torch.inference_mode(False), torch.enable_grad():
        x = x.detach().clone().requires_grad_()
        return torch.autograd.grad(objective(x).sum(), x)[0]
