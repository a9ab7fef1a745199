"""Divergence of the prediction from the uniform distribution."""

import math

from torch import Tensor

from misgiving.detectors.base import Detector
from misgiving.features.outputs import Outputs


class KLUniform(Detector):
    """−KL(uniform ‖ p) = log K + mean log p. The other direction would only repeat the entropy's ranking."""

    name = "kl_uniform"

    def _score(self, outputs: Outputs) -> Tensor:
        return outputs.logits.double().log_softmax(1).mean(1) + math.log(outputs.logits.shape[1])
