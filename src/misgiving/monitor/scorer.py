"""From inputs to scores, as one module."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from misgiving.features.extractor import Extractor
from misgiving.features.outputs import Outputs
from misgiving.features.reference import Reference
from misgiving.features.temperature import fit_temperature
from misgiving.monitor.evidence import Evidence
from misgiving.monitor.novelty import Novelty
from misgiving.monitor.risk import Risk
from misgiving.monitor.sketch import Sketch
from misgiving.monitor.weighing import Weighing
from misgiving.utils.batches import Inputs

NEIGHBOURS_NAMED = 3
_ROUNDING = 1e-6  # of a squared distance between features of unit length
_REFERENCES_TRIED, _CROWDED = 200, 10
_TEMPERATURE_LIMIT, _TEMPERATURE_PRIOR = 1000, 2.0


class Scorer(nn.Module):
    """Keeps no state between calls, so any number of threads may share it, and `torch.export` can trace it.

    `widths` are those of the layers' features. Without an `extractor` it takes `Outputs` that were computed elsewhere.
    """

    def __init__(
        self,
        extractor: Extractor | None,
        evidence: Evidence,
        risk: Risk,
        novelty: Novelty,
        temperature: float | None,
        widths: dict[str, int],
        has_variance: bool,
        sketch: Sketch | None,
    ) -> None:
        super().__init__()
        self.extractor, self.evidence, self.risk, self.novelty = extractor, evidence, risk, novelty
        self.temperature, self.widths, self.has_variance = temperature, widths, has_variance
        self.sketch = sketch
        # Distances are in units of a space's width, and their rounding is not.
        self.rounding = min((_ROUNDING / float(space.width) for space in [*evidence.spaces.values()][-1:]), default=0.0)

    @classmethod
    def fit(cls, reference: Reference, novelty: str = "all", cues: Sequence[str] = ()) -> Scorer:
        (evidence, z), val, labels = Evidence.fit(reference, cues), reference.val, reference.val_labels
        weighing, temperature = Weighing(evidence, z, reference, novelty), None
        if labels is not None:
            temperature = fit_temperature(val.logits, labels, _TEMPERATURE_LIMIT, _TEMPERATURE_PRIOR)
        joined, sketch = weighing.novelty(), Sketch.of(reference.train, reference.labels)
        risk, has_variance = weighing.risk(joined), val.variance is not None
        return cls(reference.extractor, evidence, risk, joined, temperature, val.widths, has_variance, sketch)

    def knows_references(self) -> bool:
        """Whether `is_reference` means anything. With very few features, different inputs coincide too."""
        space = next(reversed(self.evidence.spaces.values()), None)
        if space is None or len(space.members) < 2:
            return False
        some = space.members[:: max(1, len(space.members) // _REFERENCES_TRIED)] + space.centre
        return bool((space(some).distances[:, 1] < _CROWDED * self.rounding).float().mean() < 0.1)

    def forward(self, inputs: Inputs | Outputs) -> dict[str, Tensor]:
        """`prediction`, `probabilities`, the four scores and a Bayesian model's `variance`, all on the CPU.

        With them come the `cues`' standard scores, whether an input `is_reference`, the `nearest`
        training examples, and for streams the `sketch`
        and the `doubt`.
        An input whose logits or features are not finite has NaN as its `novelty`.
        """
        if isinstance(inputs, Outputs):
            outputs = inputs
        else:
            assert self.extractor is not None
            outputs = self.extractor(inputs)
        if torch.is_autocast_enabled("cpu"):
            with torch.autocast("cpu", enabled=False):
                return self(outputs)
        outputs = self.evidence.located(outputs)
        novelty, content, appearance = self.novelty(z := self.evidence(outputs))
        scores = {
            "prediction": outputs.prediction,
            "probabilities": (outputs.logits.double() / (self.temperature or 1)).softmax(1),
            "risk": self.risk(z, appearance),
            "novelty": novelty.where(outputs.finite(), torch.nan),
            "content": content,
            "appearance": appearance,
            "cues": z,
            "nearest": self.evidence.nearest(outputs, NEIGHBOURS_NAMED),
        }
        if outputs.likeness:
            scores["is_reference"] = next(reversed(outputs.likeness.values())).distances[:, 0] < self.rounding
        if self.sketch is not None:
            scores |= {"sketch": self.sketch(outputs), "doubt": self.risk(z.where(~self.risk.when_rare, 0), appearance)}
        return scores if outputs.variance is None else scores | {"variance": outputs.variance}
