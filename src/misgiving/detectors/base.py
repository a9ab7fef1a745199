"""What a detector is, and what it is fitted on."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

from torch import Tensor

from misgiving.detectors.gaussians import Gaussians
from misgiving.errors import NotApplicableError, NotFittedError
from misgiving.outputs import Outputs
from misgiving.probe import Probe


@dataclass(frozen=True, eq=False)
class Reference:
    """A class-balanced sample of the training set, and held-out data. `coreset` are rows of `train`.

    `stressed` are outputs and labels of held-out inputs that were spoilt on purpose.
    """

    train: Outputs
    labels: Tensor
    ids: list[str]
    coreset: Tensor
    val: Outputs
    val_labels: Tensor | None = None
    probe: Probe | None = None
    stressed: tuple[Outputs, Tensor] | None = None

    @cached_property
    def shared_gaussians(self) -> Gaussians:
        """One Gaussian for each class, all with one covariance. Several detectors use it."""
        return Gaussians.shared(self.train.embedding, self.labels)

    def model(self) -> Probe:
        if self.probe is None:
            raise NotApplicableError("it needs the model, not only its outputs")
        return self.probe


class Detector(ABC):
    """Gives each input a float64 score that depends on that input alone. A higher score means less trust."""

    name: ClassVar[str]
    for_signals: ClassVar[bool] = False  # then experiments on images leave it out
    fitted = False

    def fit(self, reference: Reference) -> Self:
        """Raises NotApplicableError, with the reason, for a model that this detector cannot judge."""
        self._fit(reference)
        self.fitted = True
        return self

    def score(self, outputs: Outputs) -> Tensor:
        return self.columns(outputs)[self.name]

    def columns(self, outputs: Outputs) -> dict[str, Tensor]:
        """The score under the detector's name, and any by-products under theirs."""
        if not self.fitted:
            raise NotFittedError(f"The detector {self.name} must be fitted before it can score.")
        scores = self._score(outputs)
        return scores if isinstance(scores, dict) else {self.name: scores}

    def _fit(self, reference: Reference) -> None:  # noqa: B027
        """Nothing, for a detector that reads each output by itself."""

    @abstractmethod
    def _score(self, outputs: Outputs) -> Tensor | dict[str, Tensor]: ...
