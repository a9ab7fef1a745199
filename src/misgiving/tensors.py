"""Named tensors on disk."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor


def save_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    # Copies, because safetensors refuses channels-last tensors and those that share memory.
    copies = {
        name: value.detach().cpu().clone(memory_format=torch.contiguous_format) for name, value in tensors.items()
    }
    path.write_bytes(save(copies))


def fingerprint(tensors: Mapping[str, Tensor]) -> str:
    """A digest of the values in their order. Names play no part, so wrapping a model does not change it."""
    digest = hashlib.sha256()
    for value in tensors.values():
        digest.update(value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
