"""A shift turns the splits into sets to evaluate on."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from misgiving.data.examples import Examples
from misgiving.data.labels import class_numbers
from misgiving.data.library import Library
from misgiving.data.splits import Splits
from misgiving.errors import ConfigError
from misgiving.inputs import InputKind
from misgiving.runs.record import Distance, Role

Perturbation = Callable[[nn.Module, "Batch"], Tensor]


@dataclass(frozen=True, eq=False)
class EvaluationSet:
    """A perturbed set is one `level` of its `shift`; its column `row` gives each input's place in the clean set."""

    name: str
    role: Role
    examples: Examples
    shift: str | None = None
    level: float | None = None
    perturb: Perturbation | None = None
    distance: Distance | None = None

    def batch(self, rows: slice, classes: list[str]) -> Batch:
        labels = None if self.role == "novel" else torch.from_numpy(class_numbers(self.examples.labels[rows], classes))
        return Batch(self, rows.start, self.examples.for_network(rows), labels)


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows of `source` from `start` on, before any perturbation."""

    source: EvaluationSet
    start: int
    x: Tensor
    y: Tensor | None

    @property
    def kind(self) -> InputKind:
        return self.source.examples.kind

    def to(self, device: torch.device, **options: bool) -> Batch:
        return replace(self, x=self.x.to(device))

    def inputs_for(self, classifier: nn.Module) -> Tensor:
        return self.x if self.source.perturb is None else self.source.perturb(classifier, self)


class Shift(ABC):
    needs_continuous_inputs: ClassVar[bool] = False

    @abstractmethod
    def sets(self, name: str, splits: Splits, library: Library) -> list[EvaluationSet]:
        """`name` is the shift's key in the config. Raises MissingDataError if its data cannot be had."""


def paired_sample(examples: Examples, count: int | None) -> Examples:
    """A fixed sample that remembers its rows, for comparing each input with its clean self."""
    if count is not None and not (isinstance(count, int) and count > 0):
        raise ConfigError(f"samples must be a positive whole number or null, not {count}.")
    return replace(examples, columns={"row": np.arange(len(examples))}).sample(count)


def rising(levels: list[float] | float, above: float = 0) -> list[float]:
    """The levels of a perturbation, checked and sorted."""
    levels = levels if isinstance(levels, list) else [levels]
    if not levels or not all(isinstance(level, int | float) and level > above for level in levels):
        raise ConfigError(f"Levels must be numbers above {above:g}, not {levels}.")
    return sorted(set(levels))
