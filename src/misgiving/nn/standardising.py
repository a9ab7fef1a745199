"""Fixed first layers that bring inputs to one level."""

import torch
from torch import Tensor, nn


class Standardise(nn.Module):
    """Centres features, and divides all by one deviation, so that one learning rate suits any backbone."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.centre, self.deviation = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(()))

    def fit(self, features: Tensor) -> None:
        self.centre.copy_(features.mean(0))
        self.deviation.copy_(features.var(0).mean().sqrt().clamp_min(1e-12))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.centre) / self.deviation
