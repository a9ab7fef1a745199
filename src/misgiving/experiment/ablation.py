"""`risk` and `novelty` as they would be without each cue."""

import torch
from torch import Tensor

from misgiving.features.reference import Reference
from misgiving.monitor.cues import Odds
from misgiving.monitor.risk import Cases
from misgiving.monitor.scorer import Scorer


class Ablation:
    """`risk` is fitted anew without each cue, and without the stressed inputs."""

    def __init__(self, scorer: Scorer, reference: Reference) -> None:
        evidence, self.novelty = scorer.evidence, scorer.novelty
        assert reference.val_labels is not None
        clean = Cases(evidence(reference.val), reference.val.prediction != reference.val_labels)
        own, stressed = evidence.risk_of_the_model(), evidence.stressed_cases(reference)
        names = [cue.name for cue in evidence.cues]
        self.others = {name: [other != name for other in names] for name in names}
        self.risks = {
            name: own.refitted(clean, stressed, used) for name, used in self.others.items() if name != Odds.name
        }
        self.risks["stress"] = own.refitted(clean, None)

    def columns(self, z: Tensor) -> dict[str, Tensor]:
        columns, parts = {f"risk_without_{name}": risk(z) for name, risk in self.risks.items()}, self.novelty.parts(z)
        for name, others in self.others.items():
            if self.novelty.weights[~torch.tensor(others)].any():
                columns[f"novelty_without_{name}"] = parts[:, others].sum(1)
        return columns
