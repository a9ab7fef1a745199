"""How a network is trained."""

import math
from dataclasses import dataclass

from misgiving.errors import ConfigError


@dataclass
class Recipe:
    """The `recipe` config group; docs/configuration.md explains each field."""

    name: str
    epochs: int
    batch_size: int | None
    optimizer: str
    learning_rate: float
    final_learning_rate: float
    schedule: str
    weight_decay: float
    bfloat16: bool
    vdp_steps: int | None
    variance_rate_factor: float
    loss: str
    penalty_weight: float
    penalty_by_fan_in: bool
    init_deviation: float | None
    init_variance: float | None
    shift: int
    flip: bool
    erase: float
    warp: float
    equalise: float
    net: str
    width: float
    activation: str
    dropout: float
    thresholds_from: str

    def __post_init__(self) -> None:
        choices = {
            "optimizer": ("muon", "adamw"),
            "schedule": ("linear", "quadratic"),
            "loss": ("elbo", "paper"),
            "thresholds_from": ("val", "test"),
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise ConfigError(f"recipe.{name} must be {' or '.join(allowed)}, not '{getattr(self, name)}'.")
        if self.epochs < 1 or (self.batch_size is not None and self.batch_size < 2) or not self.learning_rate > 0:
            raise ConfigError("recipe.epochs must be at least 1, batch_size at least 2, and learning_rate above 0.")
        if self.vdp_steps is not None and self.vdp_steps < 1:
            raise ConfigError(f"recipe.vdp_steps must be null or at least 1, not {self.vdp_steps}.")
        for name in (
            "final_learning_rate",
            "weight_decay",
            "variance_rate_factor",
            "penalty_weight",
            "shift",
            "erase",
            "warp",
            "equalise",
        ):
            if not getattr(self, name) >= 0:
                raise ConfigError(f"recipe.{name} cannot be {getattr(self, name)}.")

    def batch_size_for(self, train_size: int) -> int:
        """If it is left open: a power of two that gives an epoch at least 50 steps, from 32 to 256."""
        return self.batch_size or 2 ** int(math.log2(min(256, max(32, train_size // 50))))

    def rate_at(self, done: float) -> float:
        """The learning rate when the share `done` of all steps is over. The linear schedule warms up first."""
        height = (1 - done) ** 2 if self.schedule == "quadratic" else min(0.04 + done * 20, 1 - done)
        return self.final_learning_rate + (self.learning_rate - self.final_learning_rate) * height
