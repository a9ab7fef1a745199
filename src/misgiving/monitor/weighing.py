"""Finds the weights of the cues, with all of them or without some."""

from collections.abc import Sequence

import torch
from torch import Tensor

from misgiving.features.reference import Reference
from misgiving.monitor.cues import Odds
from misgiving.monitor.evidence import Evidence
from misgiving.monitor.novelty import Novelty, novelty_weights
from misgiving.monitor.risk import Cases, Risk, RiskFitting

_STANDARD_ERRORS = 2


class Weighing:
    """`z` are the standard scores of the validation data."""

    def __init__(self, evidence: Evidence, z: Tensor, reference: Reference, novelty: str) -> None:
        self.cues, self.z, self.reference = evidence.cues, z, reference
        self.novelty_weights = novelty_weights(self.cues, reference, novelty)
        odds = next(place for place, cue in enumerate(self.cues) if isinstance(cue, Odds))
        self.fitting = RiskFitting(self.cues, reference, float(evidence.medians[odds]), float(evidence.spreads[odds]))
        self.stressed_z = None if reference.stressed is None else evidence(reference.stressed[0])

    def novelty(self, used: Sequence[bool] | None = None) -> Novelty:
        kept = [True] * len(self.cues) if used is None else used
        weights = [weight * keep for weight, keep in zip(self.novelty_weights, kept, strict=True)]
        return Novelty.fit(self.cues, weights, self.z, self.reference.collapse)

    def risk(self, novelty: Novelty, used: Sequence[bool] | None = None, with_stress: bool = True) -> Risk:
        """Without labels for the validation data, it is the model's own 1 − p."""
        reference, stressed = self.reference, None
        if reference.val_labels is None:
            return self.fitting.own
        taught, prediction = reference.taught, reference.val.prediction
        clean = Cases(self.z, novelty(self.z)[2], prediction != reference.val_labels)
        if with_stress and reference.stressed is not None and self.stressed_z is not None:
            outputs, rows = reference.stressed
            # Where a label may not be used, an error is an answer that the stress has changed.
            expected = reference.val_labels.where(taught, prediction)[rows]
            stressed = Cases(self.stressed_z, novelty(self.stressed_z)[2], outputs.prediction != expected)
        known = Cases(*(values[taught] for values in clean))
        kept = [True] * len(self.cues) if used is None else used
        proven = [keep and not cue.on_trial for cue, keep in zip(self.cues, kept, strict=True)]
        risk = self.fitting.fit(known, stressed, proven)
        if proven != list(kept):
            rival, cases = self.fitting.fit(known, stressed, kept), [known] if stressed is None else [known, stressed]
            risk = rival if _is_clearly_better(rival, risk, cases) else risk
        return risk.calibrated_on(clean)


def _is_clearly_better(rival: Risk, risk: Risk, cases: Sequence[Cases]) -> bool:
    gains = torch.cat([risk.losses(part) - rival.losses(part) for part in cases])
    return bool(gains.sum() > _STANDARD_ERRORS * gains.std() * len(gains) ** 0.5)
