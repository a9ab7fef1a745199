"""The cosine to the nearest class mean."""

import torch
from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.features.neighbours import Neighbours
from misgiving.features.outputs import Outputs


class ClassMean(Detector):
    """1 − the largest cosine between the features and the mean features of a class."""

    name = "class_mean"

    def _fit(self, reference: Reference) -> None:
        features, labels = reference.train.embedding, reference.labels
        self.means = Neighbours.among(torch.stack([features[labels == label].mean(0) for label in labels.unique()]))

    def _score(self, outputs: Outputs) -> Tensor:
        return self.means.cosine_distance(outputs.embedding)
