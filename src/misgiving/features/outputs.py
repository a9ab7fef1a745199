"""What a model says about a batch: the one record that detectors and cues read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from misgiving.errors import DataError
from misgiving.features.class_scores import ClassScores
from misgiving.features.class_space import Likeness
from misgiving.nn.softmax import log_odds, standard_margin
from misgiving.utils.batches import Inputs, as_tensor, take

WITNESS = "(witness)"  # among the features, before those of the model
_BY_INPUT = ("logits", "features", "variance", "odds_variance", "textures", "layouts", "draws")


@dataclass(frozen=True, eq=False)
class Outputs:
    """On the CPU: logits (N, classes), features (N, width) by layer, and a Bayesian model's predictive variance (N).

    That is the variance of the predicted class's probability, and `odds_variance` is that of its log odds.
    `textures` and `layouts` summarise the feature maps of some convolutions. `inputs` are there for the detectors that
    run the model again. `given` are the class scores as `Outputs.of` got them, and `draws` are a sampled model's
    logits (N, draws, classes). The monitor adds the `likeness` of each layer's features to the training examples.
    """

    logits: Tensor
    features: dict[str, Tensor]
    variance: Tensor | None = None
    inputs: Inputs | None = None
    textures: dict[str, Tensor] = field(default_factory=dict)
    layouts: dict[str, Tensor] = field(default_factory=dict)
    given: Tensor | None = None
    draws: Tensor | None = None
    likeness: dict[str, Likeness] = field(default_factory=dict)
    odds_variance: Tensor | None = None

    @classmethod
    def of(cls, embeddings: Any, logits: Any) -> Outputs:
        """From arrays that were computed elsewhere.

        Args:
            embeddings: An array of N × width, or a dict of such arrays by layer.
            logits: N × classes logits or probabilities, or a binary classifier's single column of either. A monitor
                finds out which they are when it is fitted, and reads every later batch in the same way.

        Example:
            >>> monitor.assess(Outputs.of(encoder.encode(texts), classifier.predict_proba(encoder.encode(texts))))
        """
        named = embeddings if isinstance(embeddings, Mapping) else {"embedding": embeddings}
        features = {name: as_tensor(values).cpu().float() for name, values in named.items()}
        given = as_tensor(logits).cpu().float()
        if given.dim() not in (1, 2):
            raise DataError(f"Logits must be batch × classes, not {tuple(given.shape)}.")
        given = given.unsqueeze(1) if given.dim() == 1 else given
        for name, values in features.items():
            if values.dim() != 2 or len(values) != len(given):
                raise DataError(
                    f"'{name}' has shape {tuple(values.shape)}; it needs a row for each of {len(given)} logits."
                )
        return cls(ClassScores.of_one_batch(given).logits(given), features, given=given)

    @classmethod
    def join(cls, batches: Sequence[Outputs]) -> Outputs:
        """One record for several batches, without their inputs."""

        def joined(name: str) -> Any:
            values = [getattr(batch, name) for batch in batches]
            if isinstance(values[0], dict):
                return {layer: torch.cat([value[layer] for value in values]) for layer in values[0]}
            return None if values[0] is None else torch.cat(values)

        return cls(**{name: joined(name) for name in _BY_INPUT})

    def __len__(self) -> int:
        return len(self.logits)

    def __getitem__(self, rows: Any) -> Outputs:
        def taken(value: Any) -> Any:
            if isinstance(value, dict):
                return {layer: values[rows] for layer, values in value.items()}
            return None if value is None else value[rows]

        inputs = None if self.inputs is None else take(self.inputs, torch.arange(len(self))[rows].tolist())
        return Outputs(inputs=inputs, **{name: taken(getattr(self, name)) for name in (*_BY_INPUT, "given")})

    @property
    def embedding(self) -> Tensor:
        """The features of the last layer."""
        return next(reversed(self.features.values()))

    @property
    def class_scores(self) -> Tensor:
        return self.logits if self.given is None else self.given

    def read_as(self, scores: ClassScores) -> Outputs:
        """With the logits that the `given` class scores stand for."""
        return self if self.given is None else replace(self, logits=scores.logits(self.given))

    @property
    def widths(self) -> dict[str, int]:
        return {layer: values.shape[1] for layer, values in self.features.items()}

    @cached_property
    def prediction(self) -> Tensor:
        return self.logits.argmax(1)

    @cached_property
    def log_odds(self) -> Tensor:
        """Of the predicted class, in float64."""
        return log_odds(self.logits.double(), self.prediction)

    @property
    def standard_margin(self) -> Tensor:
        """The log odds in standard deviations, for a Bayesian model."""
        assert self.odds_variance is not None
        return standard_margin(self.log_odds, self.odds_variance)

    def finite(self) -> Tensor:
        """The rows without NaN or infinity."""
        tables = self.logits, *self.features.values(), *self.textures.values(), *self.layouts.values()
        return torch.stack([values.sum(1) for values in tables]).isfinite().all(0)
