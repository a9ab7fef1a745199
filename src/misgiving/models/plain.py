"""Methods that train ordinary weights by cross-entropy."""

import torch
import torch.nn.functional as F
from torch import Tensor

from misgiving.models.base import Method, Objective


class Plain(Method):
    method = "plain"

    def objective(self, x: Tensor, y: Tensor) -> Objective:
        return Objective(F.cross_entropy(self.classifier(x), y))


class MCDropout(Plain):
    method = "mcdropout"


class DeepEnsemble(Method):
    """The members start from different weights and share only their batches."""

    method = "ensemble"

    def objective(self, x: Tensor, y: Tensor) -> Objective:
        return Objective(torch.stack([F.cross_entropy(logits, y) for logits in self.classifier(x).draws]).mean())
