"""What detectors and cues are fitted on."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from torch import Tensor, nn

from misgiving.errors import NotApplicableError
from misgiving.features.extractor import Extractor
from misgiving.features.gaussians import Gaussians
from misgiving.features.latent_space import LatentSpace
from misgiving.features.outputs import Outputs
from misgiving.inputs import InputKind


@dataclass(frozen=True, eq=False)
class Reference:
    """A class-balanced sample of the training set, and the validation set. `coreset` are rows of `train`.

    `stressed` are the outputs and labels of validation inputs that were made harder on purpose. An experiment also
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
    train_batches: Iterable[tuple[Tensor, Tensor]] | None = None
    _spaces: dict[str, LatentSpace] = field(default_factory=dict, init=False)

    @cached_property
    def shared_gaussians(self) -> Gaussians:
        """One Gaussian for each class, all with one covariance. Several detectors use it."""
        return Gaussians.shared(self.train.embedding, self.labels)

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
