"""ODIN (Liang et al., 2018)."""

import torch
from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.nn import log_odds
from misgiving.nn.modes import evaluating, input_gradient
from misgiving.outputs import Outputs
from misgiving.preprocessing import value_range


class ODIN(Detector):
    """1 − max softmax(logits / T), after each input value has moved by `step` towards more confidence."""

    name = "odin"

    def __init__(self, temperature: float = 1000.0, step: float = 0.0014) -> None:
        self.temperature, self.step = temperature, step

    def _fit(self, reference: Reference) -> None:
        self.probe = reference.model()

    def _score(self, outputs: Outputs) -> Tensor:
        assert outputs.inputs is not None
        with evaluating(self.probe.model), torch.no_grad():
            x = outputs.inputs
            moved = x + self.step * value_range(x) * input_gradient(self._confidence, x).sign()
            return (-self._confidence(moved)).sigmoid().cpu()

    def _confidence(self, x: Tensor) -> Tensor:
        logits = self.probe.logits(x).double() / self.temperature
        return log_odds(logits, logits.argmax(1))
