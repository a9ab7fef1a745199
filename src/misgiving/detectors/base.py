"""What a detector is."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

from torch import Tensor

from misgiving.errors import NotFittedError
from misgiving.features.outputs import Outputs
from misgiving.features.reference import Reference
from misgiving.inputs import InputKind


class Detector(ABC):
    """Gives each input a float64 score that depends on that input alone. A higher score means less trust."""

    name: str  # an experiment replaces it by the detector's key in the config
    takes: ClassVar[type[InputKind]] = InputKind  # experiments on other kinds of input leave it out
    runs_the_model = False  # so its scores are worth keeping, where the model is costly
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
        if not isinstance(scores, dict):
            return {self.name: scores}
        usual = type(self).name  # under another key, two of one class must not share their by-products
        renamed = {self.name if name in (usual, self.name) else f"{self.name}_{name}": x for name, x in scores.items()}
        return scores if self.name == usual else renamed

    def _fit(self, reference: Reference) -> None:  # noqa: B027
        """Nothing, for a detector that reads each output by itself."""

    @abstractmethod
    def _score(self, outputs: Outputs) -> Tensor | dict[str, Tensor]: ...
