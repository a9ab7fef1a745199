"""What bundle.json holds. A change to these fields, or to a cue's tensors, needs a new format and a migration."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from misgiving.decisions.calibration import FromLabels
from misgiving.decisions.thresholds import Rates, Thresholds
from misgiving.features.class_scores import ClassScores
from misgiving.features.model_map import ModelMap
from misgiving.monitor.novelty import Tails
from misgiving.monitor.witness import WitnessSpec
from misgiving.networks import Blueprint

FORMAT = 4


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class StoredCue(_Stored):
    """The tensors of cue number i lie under `cues.i.` in monitor.safetensors."""

    name: str
    layer: str
    median: float
    spread: float
    risk_weight: float
    shifted_risk_weight: float
    novelty_weight: float
    two_sided: bool


class Coreset(_Stored):
    """The ids and class numbers of the training examples that an assessment can name as the nearest."""

    ids: list[str]
    labels: list[int]


class FitSummary(_Stored):
    """`accuracy` is that on the validation data, if it had labels."""

    training_inputs: int
    references: int
    validation_inputs: int
    accuracy: float | None
    notes: list[str]


class Manifest(_Stored):
    """A built-in network has a `blueprint`. A monitor of embeddings has no `inputs` and no `model`.

    `spaces` are the layers whose class spaces lie under `spaces.i.`. A witness's weights lie under `witness.`,
    and the Laplace posterior of a user's own network under `posterior.`. `rule` is how a network carries its variance.
    """

    classes: list[str]
    blueprint: Blueprint | None
    weights_fingerprint: str | None
    inputs: dict[str, Any] | None
    model: ModelMap | None
    scores: ClassScores | None
    widths: list[tuple[str, int]]
    cues: list[StoredCue]
    spaces: list[str]
    risk_offsets: tuple[float, float]
    novelty_tails: Tails | None
    has_variance: bool
    rule: str | None
    witness: WitnessSpec | None
    temperature: float | None
    rates: Rates
    thresholds: Thresholds
    from_labels: FromLabels
    coreset: Coreset
    summary: FitSummary | None
