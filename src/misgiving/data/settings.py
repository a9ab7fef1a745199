"""How a data set is to be read and divided."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StrictBool,
    StrictInt,
)


def _as_names(given: Any) -> Any:
    """Hydra reads a numeral as a number, and one name as no list."""
    return given if given is None else [str(name) for name in (given if isinstance(given, list) else [given])]


def _rising(levels: tuple[float, float]) -> tuple[float, float]:
    if not levels[0] < levels[1]:
        raise ValueError("black must lie below white")
    return levels


Share = Annotated[float, Field(gt=0, lt=1)]
Names = Annotated[list[str] | None, BeforeValidator(_as_names)]


class DataSettings(BaseModel):
    """From the `data` config group; docs/configuration.md explains each field."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    classes: Names = None
    known: Names = None
    held_out: Any = []
    file_column: str | None = None
    text_column: str | None = None
    label_column: str | None = None
    class_level: PositiveInt | None = None
    skip_unreadable: StrictBool = False
    rules: Literal[1, 2] = 2
    levels: Annotated[tuple[float, float], AfterValidator(_rising)] | None = None
    size: StrictInt | list[StrictInt] | None = None
    sample_rate: PositiveFloat | None = None
    seconds: PositiveFloat | None = None
    channels: Names = None
    group: str | None = None
    group_pattern: str | None = None
    validation_share: Share = 0.1
    test_share: Share = 0.2
    train_share: float = Field(default=1.0, gt=0, le=1)
    split_seed: NonNegativeInt = 0
