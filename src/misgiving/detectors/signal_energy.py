"""Baselines for signals that need no model. A detector that does no better has learnt nothing."""

import torch
from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.features.outputs import Outputs
from misgiving.inputs.signals import Signals


class SignalEnergy(Detector):
    """The logarithm of the signal's variance. Quiet inputs score low, so read an AUROC of a under 0.5 as 1 − a.

    Its by-product `padding` is the share of samples in constant runs at the two ends.
    """

    name = "signal_energy"
    takes = Signals

    def _fit(self, reference: Reference) -> None:
        reference.model()

    def _score(self, outputs: Outputs) -> dict[str, Tensor]:
        assert isinstance(outputs.inputs, Tensor)
        x = outputs.inputs.cpu().double()
        same = (x.diff(dim=2) == 0).all(1)
        ends = torch.maximum(same.cumprod(1), same.flip(1).cumprod(1).flip(1))
        return {self.name: x.var(2).mean(1).add(1e-30).log(), "padding": ends.double().mean(1)}
