"""Variational density propagation, under its three published rules and with the exact first-order variance."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from misgiving.models.base import Method, Objective
from misgiving.models.recipe import Recipe
from misgiving.networks import Blueprint
from misgiving.nn import expected_cross_entropy, gaussian_nll, kl_divergence, paper_penalty

_FINE_TUNING = 0.02


class VDP(Method):
    def __init__(self, network: Blueprint, recipe: Recipe, train_size: int, **options: Any) -> None:
        super().__init__(network, recipe, train_size, variance=recipe.init_variance, **options)

    def slow_down_means(self) -> None:
        """For means that are trained already. The variances' rate stays."""
        recipe = self.recipe
        self.recipe = replace(
            recipe,
            learning_rate=recipe.learning_rate * _FINE_TUNING,
            final_learning_rate=recipe.final_learning_rate * _FINE_TUNING,
            variance_rate_factor=recipe.variance_rate_factor / _FINE_TUNING,
        )

    def objective(self, x: Tensor, y: Tensor) -> Objective:
        logits, recipe = self.classifier(x), self.recipe
        if recipe.loss == "paper":
            penalty = recipe.penalty_weight * paper_penalty(self.classifier, recipe.penalty_by_fan_in)
            return Objective(gaussian_nll(logits, y) / 2, penalty / 2)
        return Objective(expected_cross_entropy(logits, y), self.per_sample(kl_divergence(self.classifier)))


class FirstOrder(VDP):
    method = "first_order"


class ExVDP(VDP):
    method = "exvdp"


class UnVDP(VDP):
    method = "unvdp"


class EnVDP(VDP):
    method = "envdp"
