"""FGSM and PGD within an L∞ budget and, for images, the pixel range."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from misgiving.data.library import Library
from misgiving.data.splits import Splits
from misgiving.errors import ConfigError
from misgiving.inputs import InputKind
from misgiving.nn import log_odds, logits_of
from misgiving.nn.modes import evaluating, input_gradient
from misgiving.shifts.base import Batch, EvaluationSet, Shift, paired_sample, rising

_PGD_REACH = 2.5  # all steps together can cross the budget this many times (Madry et al., 2018)


def attack(
    classifier: nn.Module,
    kind: InputKind,
    x: Tensor,
    classes: Tensor,
    budget: float,
    steps: int = 1,
    towards: bool = False,
) -> Tensor:
    """Move `x` away from `classes`, or `towards` them. One step is FGSM; more are PGD, started from `x`.

    The gradient is that of the class's log odds. It points as the cross-entropy's does, but does not vanish for a
    confident sample. A sampled model is attacked through the mean of all its draws.
    """
    reach = budget * kind.value_range(x)
    step = reach * (1 if steps == 1 else _PGD_REACH / steps) * (1 if towards else -1)
    low, high, moved = (x - reach).clamp(*kind.bounds), (x + reach).clamp(*kind.bounds), x
    with evaluating(classifier):
        for _ in range(steps):
            gradient = input_gradient(lambda z: log_odds(logits_of(classifier(z)), classes.to(z.device).clone()), moved)
            moved = (moved + step * gradient.sign()).clamp(low, high)
    return moved


@dataclass
class Attack(Shift):
    """`levels` are budgets ε. With a `target` class number the attack aims at it; past the last class, at the last."""

    needs_continuous_inputs = True

    levels: list[float]
    samples: int | None = None
    steps: int = 1
    target: int | None = None

    def sets(self, name: str, splits: Splits, library: Library) -> list[EvaluationSet]:
        if self.steps < 1 or (self.target or 0) < 0:
            raise ConfigError(f"shift.{name} needs at least 1 step, and a target that is a class number.")
        examples = paired_sample(splits.test, self.samples)
        target = None if self.target is None else min(self.target, len(splits.classes) - 1)
        return [
            EvaluationSet(
                f"{name}/eps={budget:g}", "perturbed", examples, name, budget, partial(self._move, budget, target)
            )
            for budget in rising(self.levels)
        ]

    def _move(self, budget: float, target: int | None, classifier: nn.Module, batch: Batch) -> Tensor:
        assert batch.y is not None
        classes = batch.y if target is None else torch.full_like(batch.y, target)
        return attack(classifier, batch.kind, batch.x, classes, budget, self.steps, towards=target is not None)
