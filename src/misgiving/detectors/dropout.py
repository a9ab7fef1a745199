"""Test-time dropout (Gal and Ghahramani, 2016)."""

import torch
from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.errors import NotApplicableError
from misgiving.features.outputs import Outputs
from misgiving.nn import Samples
from misgiving.nn.draws import dropout_layers
from misgiving.nn.sampled import check_count, sample_dropout


class Dropout(Detector):
    """The variance of the predicted class's probability under `samples` fixed dropout masks."""

    name = "dropout"
    runs_the_model = True

    def __init__(self, samples: int = 20) -> None:
        self.samples = check_count(samples, "samples")

    def _fit(self, reference: Reference) -> None:
        self.extractor = reference.model()
        if not dropout_layers(self.extractor.model):
            raise NotApplicableError("the network has no dropout layer")
        if reference.val.variance is not None:
            raise NotApplicableError("the model has a predictive variance of its own")

    def _score(self, outputs: Outputs) -> Tensor:
        with self.extractor.replica() as model, torch.no_grad():
            draws = sample_dropout(model, self.extractor.on_device(outputs.inputs), self.samples)
        logits = [self.extractor.map.logits_in(draw, len(outputs)) for draw in draws]
        return Samples(torch.stack(logits)).predictive_variance().cpu()
