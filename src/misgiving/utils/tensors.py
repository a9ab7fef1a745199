"""Named tensors on disk."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor


def save_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    # Copies, because safetensors refuses channels-last tensors and those that share memory.
    copies = {
        name: value.detach().cpu().clone(memory_format=torch.contiguous_format) for name, value in tensors.items()
    }
    path.write_bytes(save(copies))


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": value for name, value in tensors.items()}


def within(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The inverse of `under`."""
    return {name[len(prefix) + 1 :]: value for name, value in tensors.items() if name.startswith(f"{prefix}.")}


def tensors_in(values: Iterable[Any]) -> Iterator[Tensor]:
    """Also those inside lists, tuples and dicts."""
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple | dict):
            yield from tensors_in(value.values() if isinstance(value, dict) else value)


def fingerprint(state: Mapping[str, Any]) -> str:
    """A digest of a state dict's values in their order. Names play no part, so wrapping a model does not change it."""
    digest = hashlib.sha256()
    for value in tensors_in(state.values()):
        plain = value.dequantize() if value.is_quantized else value.detach().to_dense()
        digest.update(plain.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
