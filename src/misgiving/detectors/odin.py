"""ODIN (Liang et al., 2018)."""

import torch
from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.errors import NotApplicableError
from misgiving.features.outputs import Outputs
from misgiving.nn import log_odds
from misgiving.nn.modes import input_gradient
from misgiving.nn.precision import in_float64


class ODIN(Detector):
    """1 − max softmax(logits / T), after each input value has moved by `step` towards more confidence."""

    name = "odin"
    runs_the_model = True

    def __init__(self, temperature: float = 1000.0, step: float = 0.0014) -> None:
        self.temperature, self.step = temperature, step

    def _fit(self, reference: Reference) -> None:
        self.extractor, self.kind = reference.model(), reference.kind
        if self.kind is None or not self.kind.continuous:
            raise NotApplicableError("its inputs cannot be moved by a small step")

    def _score(self, outputs: Outputs) -> Tensor:
        assert self.kind is not None
        with torch.no_grad():
            x = self.extractor.on_device(outputs.inputs)
            moved = x + self.step * self.kind.value_range(x) * input_gradient(self._confidence, x).sign()
            return (-self._confidence(moved)).sigmoid().cpu()

    def _confidence(self, x: Tensor) -> Tensor:
        logits = in_float64(self.extractor.logits(x)) / self.temperature
        return log_odds(logits, logits.argmax(1))
