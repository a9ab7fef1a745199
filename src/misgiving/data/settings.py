"""How a data set is to be read and divided."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveFloat, StrictInt


def _as_names(given: Any) -> Any:
    """Hydra reads a numeral as a number, and one name as no list."""
    return given if given is None else [str(name) for name in (given if isinstance(given, list) else [given])]


Share = Annotated[float, Field(gt=0, lt=1)]
Names = Annotated[list[str] | None, BeforeValidator(_as_names)]


class DataSettings(BaseModel):
    """From the `data` config group; docs/configuration.md explains each field."""

    model_config = ConfigDict(frozen=True)

    classes: Names = None
    known: Names = None
    held_out: Any = []
    size: StrictInt | list[StrictInt] | None = None
    sample_rate: PositiveFloat | None = None
    seconds: PositiveFloat | None = None
    channels: Names = None
    group: str | None = None
    group_pattern: str | None = None
    validation_share: Share = 0.1
    test_share: Share = 0.2
    train_share: float = Field(1.0, gt=0, le=1)
    split_seed: NonNegativeInt = 0
