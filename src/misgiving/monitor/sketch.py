"""A short fingerprint of each input, by which a stream knows a repeated or neighbouring frame."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from misgiving.decisions.thresholds import SKETCH_VIEW
from misgiving.features.outputs import Outputs


class Sketch(nn.Module):
    """Unit vectors: what sets an input apart within its predicted class, in its features and in its first layout.

    Both are projected at random. Different inputs of one class then have a cosine near 0, and frames one near 1.
    """

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.features, self.centres = nn.Buffer(tensors["features"]), nn.Buffer(tensors["centres"])
        self.layout = nn.Buffer(tensors["layout"])

    @classmethod
    def of(cls, train: Outputs, labels: Tensor) -> Sketch:
        generator, layout = torch.Generator().manual_seed(0), next(iter(train.layouts.values()), torch.zeros(0, 0))
        features, layout = (
            torch.randn(x.shape[1], SKETCH_VIEW, generator=generator) for x in (train.embedding, layout)
        )
        members = F.one_hot(labels, train.logits.shape[1]).float()
        views = cls({"features": features, "layout": layout, "centres": torch.zeros(())})._views(train)
        centres = torch.einsum("nc,nvd->cvd", members / members.sum(0).clamp_min(1), views)
        return cls({"features": features, "layout": layout, "centres": centres.contiguous()})

    @property
    def sees_layout(self) -> bool:
        return bool(len(self.layout))

    def _views(self, outputs: Outputs) -> Tensor:
        layouts = [next(iter(outputs.layouts.values())) @ self.layout] if self.sees_layout else []
        return torch.stack([outputs.embedding @ self.features, *layouts], 1)

    def forward(self, outputs: Outputs) -> Tensor:
        offsets = F.normalize(self._views(outputs) - self.centres[outputs.prediction], dim=2)
        return offsets.flatten(1) / offsets.shape[1] ** 0.5
