"""What a cue is."""

from collections.abc import Mapping
from typing import ClassVar, Literal, Self

from torch import Tensor, nn

from misgiving.features.outputs import Outputs
from misgiving.features.reference import Reference

Tail = Literal["upper", "both"] | None
# "shifted": for an unusual appearance only. "when_rare": by its prior, and only at unusually high values.
InRisk = Literal["always", "shifted", "when_rare", "never"]
Part = Literal["content", "appearance"]


class Cue(nn.Module):
    """One piece of evidence against an input: a float64 value that is higher where there is less reason for trust.

    The monitor standardises it on validation data, and finds its weight in `risk`. The `tensors` that it is made with
    become its attributes, and bundles store them under those names. A cue may read one `layer`.
    """

    name: ClassVar[str]
    wording: ClassVar[str]  # completes "mostly from ..." in a reason
    tail: ClassVar[Tail] = "upper"  # the side on which it adds to `novelty`
    part: ClassVar[Part] = "content"  # of `novelty`
    in_risk: ClassVar[InRisk] = "always"
    on_trial: ClassVar[bool] = False  # `risk` uses it only if it explains the errors better than chance would
    heavy_tailed: ClassVar[bool] = False  # dozens of deviations out on inputs that are still easy to classify

    def __init__(self, layer: str = "", **tensors: Tensor) -> None:
        super().__init__()
        self.layer = layer
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)

    @classmethod
    def fit(cls, reference: Reference) -> list[Self]:
        """One cue, one for each layer, or none for a model that it does not apply to."""
        return [cls()]

    def novelty_weight(self, reference: Reference) -> float:
        """Within its part. Cues of one name share it."""
        return 1.0

    def risk_prior(self, reference: Reference) -> float | None:
        """Its weight in `risk`, relative to that of the odds, before any error is seen. None leaves it to the data."""
        return None

    def forward(self, outputs: Outputs) -> Tensor:
        raise NotImplementedError

    def tensors(self) -> dict[str, Tensor]:
        return dict(self.named_buffers())

    @classmethod
    def restore(cls, layer: str, tensors: Mapping[str, Tensor]) -> Self:
        return cls(layer, **tensors)
