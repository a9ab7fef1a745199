"""What detectors and cues are fitted on."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor, nn

from misgiving.errors import NotApplicableError
from misgiving.features.class_space import ClassSpace
from misgiving.features.extractor import Extractor
from misgiving.features.gaussians import Gaussians
from misgiving.features.latent_space import LatentSpace
from misgiving.features.outputs import Outputs
from misgiving.inputs import InputKind

_MOST_MEMBERS = 6000  # the kernel's fit grows with the cube of their number


def first_of_each_class(labels: Tensor, count: int) -> Tensor:
    """The rows, in order, that are among the first `count` of their class."""
    sorted_labels, order = labels.sort(stable=True)
    return order[torch.arange(len(labels)) - torch.searchsorted(sorted_labels, sorted_labels) < count].sort().values


@dataclass(frozen=True, eq=False)
class Reference:
    """A class-balanced sample of the training set, and the validation set. `coreset` are rows of `train`.

    `stressed` are the outputs of validation inputs that were made harder on purpose, and the rows that they came from.
    `teaching` are the validation rows whose labels may shape the order of risk, by default all. An experiment also
    has `train_batches` of inputs and labels, for detectors that run the model themselves.
    """

    train: Outputs
    labels: Tensor
    ids: list[str]
    coreset: Tensor
    val: Outputs
    val_ids: list[str] = field(default_factory=list)
    val_labels: Tensor | None = None
    extractor: Extractor | None = None
    kind: InputKind | None = None
    stressed: tuple[Outputs, Tensor] | None = None
    teaching: Tensor | None = None
    train_batches: Iterable[tuple[Tensor, Tensor]] | None = None
    _spaces: dict[str, LatentSpace] = field(default_factory=dict, init=False)

    @cached_property
    def shared_gaussians(self) -> Gaussians:
        """One Gaussian for each class, all with one covariance. Several detectors use it."""
        return Gaussians.shared(self.train.embedding, self.labels)

    @cached_property
    def taught(self) -> Tensor:
        """For each validation input, whether its label may be used."""
        if self.val_labels is None or self.teaching is None:
            return torch.full([len(self.val)], self.val_labels is not None)
        return torch.zeros(len(self.val), dtype=torch.bool).index_fill_(0, self.teaching, True)

    @cached_property
    def members(self) -> Tensor:
        """The rows of `train` that the class spaces hold."""
        if len(self.labels) <= _MOST_MEMBERS:
            return torch.arange(len(self.labels))
        return first_of_each_class(self.labels, max(1, _MOST_MEMBERS // len(self.labels.unique())))

    @cached_property
    def class_spaces(self) -> dict[str, ClassSpace]:
        rows, classes = self.members, self.train.logits.shape[1]
        return {layer: ClassSpace.of(x[rows], self.labels[rows], classes) for layer, x in self.train.features.items()}

    @cached_property
    def collapse(self) -> float:
        """From 0, where classes keep their inner variety, to 1, where training has drawn each towards one point.

        It is read from the share of the variance that lies within classes: over half for a frozen backbone, and under
        0.4 for a network that was trained on these labels.
        """
        rows = next(reversed(self.class_spaces.values())).members
        labels = self.labels[self.members]
        sums = rows.new_zeros(int(labels.max()) + 1, rows.shape[1]).index_add_(0, labels, rows)
        between = (sums.square().sum(1) / labels.bincount().clamp_min(1)).sum() / rows.square().sum().clamp_min(1e-30)
        return float(((between - 0.5) / 0.2).clamp(0, 1))

    @cached_property
    def val_with_likeness(self) -> Outputs:
        spaces = self.class_spaces.items()
        return replace(self.val, likeness={layer: space(self.val.features[layer]) for layer, space in spaces})

    def latent_space(self, layer: str | None = None) -> LatentSpace:
        """Of the coreset, by default in the last layer. It is fitted once for all that use it."""
        layer = next(reversed(self.train.features)) if layer is None else layer
        if layer not in self._spaces:
            self._spaces[layer] = LatentSpace.of(self.train.features[layer][self.coreset], self.labels[self.coreset])
        return self._spaces[layer]

    def model(self) -> Extractor:
        if self.extractor is None:
            raise NotApplicableError("it needs the model, not only its outputs")
        return self.extractor

    def batches(self) -> Iterable[tuple[Tensor, Tensor]]:
        if self.train_batches is None:
            raise NotApplicableError("it needs the training inputs, which only an experiment has")
        return self.train_batches

    def linear_head(self) -> nn.Linear:
        head = self.model().head
        if head is None or head.weight.shape != (self.val.logits.shape[1], self.val.embedding.shape[1]):
            raise NotApplicableError("it needs the input of the last linear layer as features")
        return head
