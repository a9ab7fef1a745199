"""What a model says about a batch: the one record that detectors read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from misgiving.errors import DataError
from misgiving.nn import log_odds


def as_tensor(values: Any) -> Tensor:
    return values.detach() if isinstance(values, Tensor) else torch.tensor(values)


def two_or_more_logits(logits: Tensor) -> Tensor:
    """A binary classifier's single logit z becomes (0, z)."""
    if logits.dim() == 1 or logits.shape[1:] == (1,):
        return torch.stack([torch.zeros_like(logits), logits], 1).flatten(1)
    if logits.dim() != 2:
        raise DataError(f"Logits must be batch × classes, not {tuple(logits.shape)}.")
    return logits


@dataclass(frozen=True, eq=False)
class Outputs:
    """On the CPU: logits (N, classes), features (N, width) by layer, and a Bayesian model's predictive variance (N).

    `inputs` are there for the detectors that run the model again.
    """

    logits: Tensor
    features: dict[str, Tensor]
    variance: Tensor | None = None
    inputs: Tensor | None = None

    @classmethod
    def of(cls, embeddings: Any, logits: Any) -> "Outputs":
        """From arrays computed elsewhere. `embeddings` is N × width, or a dict of such arrays by layer."""
        named = embeddings if isinstance(embeddings, Mapping) else {"embedding": embeddings}
        features = {name: as_tensor(values).float().cpu() for name, values in named.items()}
        outputs = cls(two_or_more_logits(as_tensor(logits).float().cpu()), features)
        for name, values in features.items():
            if values.dim() != 2 or len(values) != len(outputs):
                raise DataError(
                    f"'{name}' has shape {tuple(values.shape)}; it needs a row for each of {len(outputs)} logits."
                )
        return outputs

    @classmethod
    def join(cls, batches: Sequence["Outputs"]) -> "Outputs":
        """One record for several batches, without their inputs."""
        features = {name: torch.cat([batch.features[name] for batch in batches]) for name in batches[0].features}
        variances = [batch.variance for batch in batches if batch.variance is not None]
        return cls(
            torch.cat([batch.logits for batch in batches]), features, torch.cat(variances) if variances else None
        )

    def __len__(self) -> int:
        return len(self.logits)

    def __getitem__(self, rows: Tensor | slice) -> "Outputs":
        variance, inputs = (None if values is None else values[rows] for values in (self.variance, self.inputs))
        features = {name: values[rows] for name, values in self.features.items()}
        return Outputs(self.logits[rows], features, variance, inputs)

    @property
    def embedding(self) -> Tensor:
        """The features of the last layer."""
        return next(reversed(self.features.values()))

    @cached_property
    def prediction(self) -> Tensor:
        return self.logits.argmax(1)

    @cached_property
    def log_odds(self) -> Tensor:
        """Of the predicted class, in float64."""
        return log_odds(self.logits.double(), self.prediction)

    def finite(self) -> Tensor:
        """The rows without NaN or infinity."""
        return torch.stack([values.sum(1) for values in (self.logits, *self.features.values())]).isfinite().all(0)
