"""What a model says about a batch: the one record that detectors read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from misgiving.errors import DataError
from misgiving.nn import log_odds


def as_tensor(values: Any) -> Tensor:
    """From a tensor, an array, or a list of either."""
    if isinstance(values, Tensor):
        return values.detach()
    try:
        return torch.from_numpy(np.array(values, order="C"))
    except (TypeError, ValueError, RuntimeError) as error:
        raise DataError(f"Cannot make one array of numbers from this {type(values).__name__}: {error}") from error


def are_probabilities(values: Tensor) -> bool:
    return values.shape[1] > 1 and bool((values >= 0).all() and ((values.float().sum(1) - 1).abs() < 1e-2).all())


def log_probabilities(values: Tensor) -> Tensor:
    """Logits from class probabilities, or from a binary classifier's single one."""
    values = torch.cat([1 - values, values], 1) if values.shape[1] == 1 else values
    return values.clamp_min(torch.finfo(values.dtype).tiny).log()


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
        """From arrays computed elsewhere. `embeddings` is N × width, or a dict of such arrays by layer.

        Rows of `logits` that sum to 1 are taken as probabilities. A single column is always a logit.
        """
        named = embeddings if isinstance(embeddings, Mapping) else {"embedding": embeddings}
        features = {name: as_tensor(values).float().cpu() for name, values in named.items()}
        given = as_tensor(logits).float().cpu()
        outputs = cls(
            log_probabilities(given) if given.dim() == 2 and are_probabilities(given) else two_or_more_logits(given),
            features,
        )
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
