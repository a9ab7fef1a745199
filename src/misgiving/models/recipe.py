"""How a network is trained."""

import math
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass


@dataclass(config=ConfigDict(extra="forbid"))
class Recipe:
    """The `recipe` config group; docs/configuration.md explains each field."""

    name: str
    epochs: PositiveInt
    batch_size: Annotated[int, Field(ge=2)] | None
    optimizer: Literal["muon", "adamw"]
    learning_rate: PositiveFloat
    final_learning_rate: NonNegativeFloat
    schedule: Literal["linear", "quadratic"]
    weight_decay: NonNegativeFloat
    bfloat16: bool
    plain_start: dict[str, Any] | None
    vdp_steps: PositiveInt | None
    variance_rate_factor: NonNegativeFloat
    loss: Literal["elbo", "paper"]
    penalty_weight: NonNegativeFloat
    penalty_by_fan_in: bool
    init_deviation: float | None
    init_variance: float | None
    crop: NonNegativeInt
    flip: bool
    erase: NonNegativeFloat
    mix: Annotated[float, Field(ge=0, le=1)]
    warp: NonNegativeFloat
    equalise: NonNegativeFloat
    thresholds_from: Literal["val", "test"]

    def __post_init__(self) -> None:
        if self.plain_start is not None:
            self.for_plain_start()  # so that a slip in it is found before training

    def for_plain_start(self) -> Recipe:
        changes: dict[str, Any] = {**(self.plain_start or {}), "plain_start": None}
        return replace(self, **changes)

    def batch_size_for(self, train_size: int) -> int:
        """If it is left open: a power of two that gives an epoch at least 50 steps, from 32 to 256."""
        return self.batch_size or 2 ** int(math.log2(min(256, max(32, train_size // 50))))

    def rate_at(self, done: float) -> float:
        """The learning rate when the share `done` of all steps is over. The linear schedule warms up first."""
        height = (1 - done) ** 2 if self.schedule == "quadratic" else min(0.04 + done * 20, 1 - done)
        return self.final_learning_rate + (self.learning_rate - self.final_learning_rate) * height
