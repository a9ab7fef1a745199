"""From inputs to scores, as one module."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from misgiving.features.extractor import Extractor
from misgiving.features.outputs import Outputs
from misgiving.features.reference import Reference
from misgiving.features.temperature import fit_temperature
from misgiving.monitor.cues import CUES, DEFAULT_CUES, Cue, Odds
from misgiving.monitor.novelty import Novelty
from misgiving.monitor.risk import Cases, Risk
from misgiving.utils.batches import Inputs

_LEAST_SPREAD = 1e-2
_TEMPERATURE_LIMIT, _TEMPERATURE_PRIOR = 1000, 2.0


class Evidence(nn.Module):
    """The standard scores of all cues, (inputs, cues), by their medians and spreads on validation data."""

    def __init__(self, cues: Sequence[Cue], medians: Tensor, spreads: Tensor) -> None:
        super().__init__()
        self.modules_of_cues = nn.ModuleList(cues)
        self.cues = tuple(cues)
        self.medians, self.spreads = nn.Buffer(medians), nn.Buffer(spreads)

    @classmethod
    def fit(cls, reference: Reference, further_cues: Sequence[str]) -> tuple["Evidence", Tensor]:
        """Also returns the standard scores of the validation data."""
        classes = dict.fromkeys([*DEFAULT_CUES, *(CUES[name] for name in further_cues)])
        cues = [cue for cue_class in classes for cue in cue_class.fit(reference)]
        values = _values(cues, reference.val)
        low, median, high = values.quantile(values.new_tensor([0.16, 0.5, 0.84]), dim=0)
        spread = ((high - low) / 2).clamp_min(_LEAST_SPREAD)
        return cls(cues, median, spread), (values - median) / spread

    def forward(self, outputs: Outputs) -> Tensor:
        return (_values(self.cues, outputs) - self.medians) / self.spreads

    def risk_of_the_model(self) -> Risk:
        """Its own 1 − p."""
        is_odds = torch.tensor([isinstance(cue, Odds) for cue in self.cues])
        heavy_tailed = [cue.heavy_tailed for cue in self.cues]
        return Risk((self.spreads * is_odds).tolist(), float(self.medians[is_odds]), heavy_tailed)

    def stressed_cases(self, reference: Reference) -> Cases | None:
        if reference.stressed is None:
            return None
        outputs, labels = reference.stressed
        return Cases(self(outputs), outputs.prediction != labels)


def _values(cues: Sequence[Cue], outputs: Outputs) -> Tensor:
    return torch.stack([cue(outputs).double() for cue in cues], 1)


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
    ) -> None:
        super().__init__()
        self.extractor, self.evidence, self.risk, self.novelty = extractor, evidence, risk, novelty
        self.temperature, self.widths = temperature, widths

    @classmethod
    def fit(cls, reference: Reference, novelty: str = "all", cues: Sequence[str] = ()) -> tuple["Scorer", Tensor]:
        """Also returns the cues' standard scores on the validation data."""
        (evidence, z), val, labels = Evidence.fit(reference, cues), reference.val, reference.val_labels
        risk, temperature = evidence.risk_of_the_model(), None
        if labels is not None:
            risk = risk.refitted(Cases(z, val.prediction != labels), evidence.stressed_cases(reference))
            temperature = fit_temperature(val.logits, labels, _TEMPERATURE_LIMIT, _TEMPERATURE_PRIOR)
        joined = Novelty.of(evidence.cues, reference, novelty)
        return cls(reference.extractor, evidence, risk, joined, temperature, val.widths), z

    def forward(self, inputs: Inputs | Outputs) -> dict[str, Tensor]:
        """`prediction`, `probabilities`, `risk`, `novelty` and a Bayesian model's `variance`, all on the CPU.

        With them come the `cues`' standard scores and the `embedding`, from which reasons are worded. An input whose
        logits or features are not finite has NaN as its `novelty`.
        """
        if isinstance(inputs, Outputs):
            outputs = inputs
        else:
            assert self.extractor is not None
            outputs = self.extractor(inputs)
        if torch.is_autocast_enabled("cpu"):
            with torch.autocast("cpu", enabled=False):
                return self(outputs)
        z = self.evidence(outputs)
        scores = {
            "prediction": outputs.prediction,
            "probabilities": (outputs.logits.double() / (self.temperature or 1)).softmax(1),
            "risk": self.risk(z),
            "novelty": self.novelty(z).where(outputs.finite(), torch.nan),
            "cues": z,
            "embedding": outputs.embedding,
        }
        return scores if outputs.variance is None else scores | {"variance": outputs.variance}
