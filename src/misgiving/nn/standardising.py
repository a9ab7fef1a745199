"""Fixed first layers that bring inputs to one level."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_SURROUNDINGS = 7
_LEAST_CONTRAST = 0.02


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


class LocalContrast(nn.Module):
    """Each pixel less the mean of its surroundings, scaled to one contrast for each image."""

    def forward(self, x: Tensor) -> Tensor:
        x = x - F.avg_pool2d(x, _SURROUNDINGS, 1, _SURROUNDINGS // 2, count_include_pad=False)
        return x / ((x * x).mean((1, 2, 3), keepdim=True) + _LEAST_CONTRAST**2).sqrt()
