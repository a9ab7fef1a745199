"""Noise for sampled models that is the same in every call, process and batch."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial

import torch
from torch import Tensor, nn

DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)


def fixed_generator(layer: int, draw: int) -> torch.Generator:
    return torch.Generator().manual_seed(1_000_003 * layer + draw)


def dropout_layers(network: nn.Module) -> list[nn.Module]:
    return [module for module in network.modules() if isinstance(module, DROPOUTS) and 0 < module.p < 1]


@lru_cache(maxsize=512)
def _mask(layer: int, draw: int, shape: tuple[int, ...], p: float) -> Tensor:
    with torch.inference_mode(False):
        return (torch.rand(shape, generator=fixed_generator(layer, draw)) >= p) / (1 - p)


def _apply_mask(layer: int, draw: int, module: nn.Dropout, _: tuple[Tensor], x: Tensor) -> Tensor:
    shape = x.shape[1:] if isinstance(module, nn.Dropout) else (x.shape[1], *[1] * (x.dim() - 2))
    return x * _mask(layer, draw, tuple(shape), module.p).to(x)


@contextmanager
def fixed_dropout(network: nn.Module, draw: int) -> Iterator[None]:
    """Make a network in eval mode drop units by mask number `draw`, which all samples share."""
    with ExitStack() as hooks:
        for index, layer in enumerate(dropout_layers(network)):
            hooks.enter_context(layer.register_forward_hook(partial(_apply_mask, index, draw)))
        yield
