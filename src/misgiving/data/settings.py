"""How a data set is to be read and divided."""

from dataclasses import dataclass, field
from typing import Any

from misgiving.forms import Kind


@dataclass(frozen=True)
class DataSettings:
    """From the `data` config group; docs/configuration.md explains each field."""

    kind: Kind = "images"
    classes: list[str] | None = None
    known: list[str] | None = None
    held_out: Any = field(default_factory=list)
    size: int | list[int] | None = None
    sample_rate: float | None = None
    seconds: float | None = None
    channels: list[str] | None = None
    group: str | None = None
    group_pattern: str | None = None
    validation_share: float = 0.1
    test_share: float = 0.2
    train_share: float = 1.0
    split_seed: int = 0
