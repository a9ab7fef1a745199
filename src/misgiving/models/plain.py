"""Methods that train ordinary weights by cross-entropy."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from misgiving.models.base import Method, Objective


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in it. Emulated, it is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


class Plain(Method):
    method = "plain"

    def run(self, x: Tensor) -> Any:
        if not (self.recipe.bfloat16 and has_bfloat16(x.device)):
            return self.classifier(x)
        with torch.autocast(x.device.type, torch.bfloat16):
            return self.classifier(x)

    def objective(self, x: Tensor, y: Tensor) -> Objective:
        return Objective(F.cross_entropy(self.run(x).float(), y))


class MCDropout(Plain):
    method = "mcdropout"


class DeepEnsemble(Plain):
    """The members start from different weights and share only their batches."""

    method = "ensemble"

    def objective(self, x: Tensor, y: Tensor) -> Objective:
        return Objective(torch.stack([F.cross_entropy(logits, y) for logits in self.run(x).draws.float()]).mean())
