"""Cues from where an input lies among the training examples, in the model's features and in a witness's."""

from typing import ClassVar, Self

import torch
from torch import Tensor

from misgiving.features.outputs import WITNESS, Outputs
from misgiving.features.reference import Reference
from misgiving.monitor.cues.base import Cue, InRisk

_MOST_TRUST_IN_A_WITNESS = 3.0
_LEAST_TRUST = 0.02
_WEIGHT_OF_RARE_CONTENT, _USUAL_DOUBT = 1.5, 0.05
_ERRORS_BEFORE_ANY = 2  # so that a few errors more or less decide nothing


def trust_in(layer: str, reference: Reference) -> float:
    """How far to believe a layer's own classification: 1 if it errs as often as the model, and near 0 if far more."""
    val, taught = reference.val_with_likeness, reference.taught
    own = val.likeness[layer].kernel.argmax(1)
    if reference.val_labels is not None and taught.any():
        labels, own = reference.val_labels[taught], own[taught]
        model_errors = float((val.prediction[taught] != labels).sum())
    else:  # then it can only be held against the model
        labels, model_errors = val.prediction, float((-val.log_odds).sigmoid().sum())
    errors = float((own != labels).sum())
    by_chance = len(labels) * (1 - 1 / val.logits.shape[1])
    skill = min(1.0, max(0.0, by_chance - errors) / max(1.0, by_chance - model_errors))
    trust = (skill * (model_errors + _ERRORS_BEFORE_ANY) / (errors + _ERRORS_BEFORE_ANY)) ** 2
    return 0.0 if trust < _LEAST_TRUST else min(trust, _MOST_TRUST_IN_A_WITNESS if layer == WITNESS else 1.0)


class _OfTheModel(Cue):
    @classmethod
    def fit(cls, reference: Reference) -> list[Self]:
        return [cls(layer) for layer in reference.train.features if layer != WITNESS]


class _OfTheContent(_OfTheModel):
    in_risk: ClassVar[InRisk] = "when_rare"

    def risk_prior(self, reference: Reference) -> float:
        """An unseen class is an error that validation data cannot show. Collapsed features show it in the odds.

        The weight falls for a model that hardly errs, or it would drown the order of those few errors.
        """
        doubt = float((-reference.val.log_odds).sigmoid().mean())
        return _WEIGHT_OF_RARE_CONTENT * (1 - reference.collapse) * min(1.0, doubt / _USUAL_DOUBT)


class Kernel(_OfTheContent):
    """Minus the largest output of the kernel regression."""

    name = "kernel"
    wording = "how poorly it fits any one class"

    def novelty_weight(self, reference: Reference) -> float:
        """Collapsed features no longer show what lies between the classes; the logits then know more."""
        return 1 - 0.8 * reference.collapse

    def forward(self, outputs: Outputs) -> Tensor:
        return -outputs.likeness[self.layer].kernel.amax(1)


class Neighbour(_OfTheContent):
    """The distance to the fifth nearest training example."""

    name = "neighbour"
    wording = "its distance from the training examples"

    def novelty_weight(self, reference: Reference) -> float:
        return 0.5

    def forward(self, outputs: Outputs) -> Tensor:
        return (outputs.likeness[self.layer].distances[:, -1].double() + 1e-3).sqrt()


def _lead_of_a_rival(by_class: Tensor, outputs: Outputs) -> Tensor:
    predicted = outputs.prediction.unsqueeze(1)
    return by_class.scatter(1, predicted, -torch.inf).amax(1) - by_class.gather(1, predicted)[:, 0]


class KernelMargin(_OfTheModel):
    """The kernel regression's output for the best other class, less that for the predicted one."""

    name = "kernel_margin"
    wording = "its likeness to examples of another class"
    tail = None

    def risk_prior(self, reference: Reference) -> float:
        return 0.4 * trust_in(self.layer, reference)

    def forward(self, outputs: Outputs) -> Tensor:
        return _lead_of_a_rival(outputs.likeness[self.layer].kernel, outputs)


class MeanMargin(KernelMargin):
    """The same for the cosines to the class means."""

    name = "mean_margin"

    def forward(self, outputs: Outputs) -> Tensor:
        return _lead_of_a_rival(outputs.likeness[self.layer].cosines, outputs)


class _OfTheWitness(Cue):
    @classmethod
    def fit(cls, reference: Reference) -> list[Self]:
        return [cls(WITNESS)] if WITNESS in reference.train.features else []


class WitnessKernel(_OfTheWitness, Kernel):
    name = "witness_kernel"
    wording = "the second model, which places it in no class"
    in_risk = "never"

    def novelty_weight(self, reference: Reference) -> float:
        return 2 * trust_in(WITNESS, reference)


class WitnessMargin(_OfTheWitness, MeanMargin):
    name = "witness_margin"
    wording = "the second model, which takes it for another class"

    def risk_prior(self, reference: Reference) -> float:
        return 1.5 * trust_in(WITNESS, reference)
