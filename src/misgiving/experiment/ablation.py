"""`risk` and `novelty` as they would be without each cue."""

from torch import Tensor

from misgiving.features.reference import Reference
from misgiving.monitor.cues import Odds
from misgiving.monitor.scorer import Scorer
from misgiving.monitor.weighing import Weighing


class Ablation:
    """Each is fitted anew without each of its cues, and `risk` also without the stressed inputs."""

    def __init__(self, scorer: Scorer, reference: Reference, novelty: str) -> None:
        cues, self.novelty = scorer.evidence.cues, scorer.novelty
        weighing = Weighing(scorer.evidence, scorer.evidence(reference.val_with_likeness), reference, novelty)
        others = {cue.name: [other.name != cue.name for other in cues] for cue in cues}
        in_risk = dict.fromkeys(cue.name for cue in cues if cue.in_risk != "never" and cue.name != Odds.name)
        in_novelty = dict.fromkeys(cue.name for cue, weight in zip(cues, self.novelty.weights, strict=True) if weight)
        self.novelties = {name: weighing.novelty(others[name]) for name in in_novelty}
        self.risks = {name: weighing.risk(self.novelty, others[name]) for name in in_risk}
        if reference.stressed is not None:
            self.risks["stress"] = weighing.risk(self.novelty, with_stress=False)

    def columns(self, z: Tensor) -> dict[str, Tensor]:
        appearance = self.novelty(z)[2]
        risks = {f"risk_without_{name}": risk(z, appearance) for name, risk in self.risks.items()}
        return risks | {f"novelty_without_{name}": novelty(z)[0] for name, novelty in self.novelties.items()}
