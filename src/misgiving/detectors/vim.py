"""Virtual-logit matching (Wang et al., 2022)."""

import torch
from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.detectors.energy import require_raw_logits
from misgiving.errors import NotApplicableError
from misgiving.features.gaussians import principal_axes
from misgiving.features.outputs import Outputs


def principal_dimensions(features: Tensor) -> int:
    return max(1, min(256, min(features.shape) // 2))


class ViM(Detector):
    """α·‖the features' residual outside their principal subspace‖ − log Σ exp(logits).

    The origin is −W⁺b of the last linear layer, and α makes the mean residual match the mean largest logit.
    """

    name = "vim"

    def __init__(self, dimensions: int | None = None) -> None:
        self.dimensions = dimensions

    def _fit(self, reference: Reference) -> None:
        require_raw_logits(reference)
        head, features = reference.linear_head(), reference.train.embedding
        self.origin = -torch.linalg.pinv(head.weight) @ head.bias if head.bias.any() else torch.zeros(head.in_features)
        dimensions = self.dimensions or principal_dimensions(features)
        if dimensions >= min(features.shape):
            raise NotApplicableError(f"{dimensions} principal dimensions leave no residual")
        self.axes = principal_axes(features - self.origin, dimensions)[1].float()
        self.alpha = float(reference.train.logits.amax(1).mean() / self._residual(features).mean().clamp_min(1e-12))

    def _score(self, outputs: Outputs) -> Tensor:
        return self.alpha * self._residual(outputs.embedding) - outputs.logits.double().logsumexp(1)

    def _residual(self, features: Tensor) -> Tensor:
        x = features - self.origin
        return torch.linalg.vector_norm(x.addmm_(x @ self.axes, self.axes.T, alpha=-1), dim=1).double()
