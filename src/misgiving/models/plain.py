"""Methods that train ordinary weights by cross-entropy."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from misgiving.models.base import Method, Objective


class Plain(Method):
    method = "plain"

    def run(self, x: Tensor) -> Any:
        if not self.uses_bfloat16:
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
