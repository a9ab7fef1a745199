"""What run.json holds."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Role = Literal["clean", "perturbed", "corrupted", "novel", "control", "calibration"]
Distance = Literal["near", "far"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True, ser_json_inf_nan="constants")


class DataRecord(_Record):
    origin: str
    fingerprint: str
    count: int


class SetRecord(DataRecord):
    """A perturbed set is one `level` of its `shift`. `columns` are the data's own. A novel set has a `distance`."""

    name: str
    role: Role = Field(alias="kind")
    shift: str | None
    level: float | None
    columns: list[str]
    distance: Distance | None = None


class JobRecord(_Record):
    """What is known of a run before it is evaluated. The `key` changes with anything that could change its results.

    `account` says what was made of the data, and `class_counts` are those for training, validation and test.
    `provenance` changes with the code and the files that the model came from, but not with the seed.
    """

    key: str
    config: dict[str, Any]
    overrides: list[str]
    versions: dict[str, str]
    classes: list[str]
    inputs: dict[str, Any]
    description: str
    train: DataRecord
    notes: list[str]
    provenance: str = ""
    account: list[str] = []
    class_counts: dict[str, list[int]] = {}
    wandb_id: str | None = None
    history: list[dict[str, int | float]] = []


class RunRecord(JobRecord):
    """`not_applicable` gives the reason for each detector that was left out."""

    detectors: list[str]
    not_applicable: dict[str, str]
    sets: list[SetRecord]
    rates: dict[str, int | float | None]
    thresholds: dict[str, float]
    class_thresholds: dict[str, dict[str, float]] = {}
    promise: str = ""
    accuracy_estimator: dict[str, Any] = {}
    drift_limits: list[float]
    references: int
    coreset: int
