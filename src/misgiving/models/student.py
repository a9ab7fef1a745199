"""A plain network that learns to copy a more accurate one (Hinton et al., 2015)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from misgiving.models.base import Objective
from misgiving.models.plain import Plain

_TEMPERATURE = 4


class Student(Plain):
    """Both see the same blends of two training inputs. Those keep it from overfitting, so its dropout is off."""

    def learn_from(self, teacher: nn.Module, start: nn.Module) -> None:
        self.classifier = start.train()
        self._teacher: Any = (teacher.eval(),)  # in a tuple, so that it is neither trained nor stored
        for layer in start.modules():
            if isinstance(layer, nn.Dropout):
                layer.p = 0.0

    def objective(self, x: Tensor, y: Tensor) -> Objective:
        share = torch.rand(len(x), *[1] * (x.dim() - 1), device=x.device).square() / 2
        x = torch.lerp(x, x.roll(1, 0), share)
        with torch.no_grad(), torch.autocast(x.device.type, torch.bfloat16, enabled=self.uses_bfloat16):
            expected = (self._teacher[0].to(x.device)(x).float() / _TEMPERATURE).softmax(1)
        return Objective(_TEMPERATURE**2 * F.cross_entropy(self.run(x).float() / _TEMPERATURE, expected))
