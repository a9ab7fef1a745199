"""Test-time dropout (Gal and Ghahramani, 2016)."""

import torch
from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.errors import NotApplicableError
from misgiving.nn import Samples
from misgiving.nn.draws import dropout_layers
from misgiving.nn.modes import evaluating
from misgiving.nn.sampled import check_count, sample_dropout
from misgiving.outputs import Outputs


class Dropout(Detector):
    """The variance of the predicted class's probability under `samples` fixed dropout masks."""

    name = "dropout"

    def __init__(self, samples: int = 20) -> None:
        self.samples = check_count(samples, "samples")

    def _fit(self, reference: Reference) -> None:
        self.probe = reference.model()
        if not dropout_layers(self.probe.model):
            raise NotApplicableError("the network has no dropout layer")
        if reference.val.variance is not None:
            raise NotApplicableError("the model has a predictive variance of its own")

    def _score(self, outputs: Outputs) -> Tensor:
        assert outputs.inputs is not None
        with evaluating(self.probe.model), torch.no_grad():
            draws = sample_dropout(self.probe.model, outputs.inputs, self.samples)
            return (
                Samples(torch.stack([self.probe.as_logits(draw, len(outputs)) for draw in draws]))
                .predictive_variance()
                .cpu()
            )
