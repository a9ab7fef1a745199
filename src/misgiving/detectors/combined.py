"""The two scores that a monitor ships."""

from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.detectors.cues import Cues, Latent, kind_of
from misgiving.detectors.novelty import Novelty
from misgiving.detectors.risk import Risk
from misgiving.outputs import Outputs


def _without(kind: str, cues: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: values for name, values in cues.items() if kind_of(name) != kind}


class Combined(Detector):
    """`risk`, with `novelty` as its by-product. An `ablation` adds both as they are without each kind of cue."""

    name = "risk"

    def __init__(self, novelty: str = "all", ablation: bool = False) -> None:
        self.evidence, self.ablation = novelty, ablation
        self.ablated: dict[str, Risk] = {}

    def _fit(self, reference: Reference) -> None:
        (self.cues, self.held_out), rows = Cues.fit(reference), reference.coreset
        self.labels, self.ids = reference.labels[rows], [reference.ids[row] for row in rows.tolist()]
        self.widths = {name: values.shape[1] for name, values in reference.train.features.items()}
        self.novelty = Novelty.of(self.evidence, self.cues.tapped)
        self.risk = own = Risk.of_the_model(*self.cues.scales["odds"])
        if reference.val_labels is None:
            return
        clean, stressed = (self.held_out, reference.val.prediction != reference.val_labels), None
        if reference.stressed:
            outputs, labels = reference.stressed
            stressed = self.cues(outputs), outputs.prediction != labels
        self.risk = own.refitted(clean, stressed)
        if self.ablation:
            for kind in dict.fromkeys(kind_of(name) for name in clean[0] if name != "odds"):
                fewer = stressed and (_without(kind, stressed[0]), stressed[1])
                self.ablated[kind] = own.refitted((_without(kind, clean[0]), clean[1]), fewer)
            self.ablated["stress"] = own.refitted(clean, None)

    def _score(self, outputs: Outputs) -> dict[str, Tensor]:
        cues = self.cues(outputs)
        columns = self.scores(cues) | {f"risk_without_{kind}": risk(cues) for kind, risk in self.ablated.items()}
        if self.ablation:
            parts = self.novelty.parts(cues)
            columns |= {f"novelty_without_{kind}": columns["novelty"] - part for kind, part in parts.items()}
        return columns

    def scores(self, cues: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"risk": self.risk(cues), "novelty": self.novelty(cues)}

    def leading(self, cues: dict[str, Tensor]) -> dict[str, list[str]]:
        """For both scores, the kind of cue that adds most to each input's."""
        leaders = {}
        for score, parts in (("risk", self.risk.parts(cues)), ("novelty", self.novelty.parts(cues))):
            kinds = [kind_of(name) for name in parts]
            leaders[score] = [kinds[index] for index in torch.stack(list(parts.values())).argmax(0).tolist()]
        return leaders

    def nearest(self, outputs: Outputs, count: int) -> list[list[tuple[str, int]]]:
        """For each input, the id and class number of the nearest coreset members in the last layer."""
        name, reader = next(reversed(self.cues.readers.items()))
        assert isinstance(reader, Latent)
        rows = reader.space.neighbours.nearest(reader.space.embed(outputs.features[name]), count)
        pairs = zip(rows.tolist(), self.labels[rows].tolist(), strict=True)
        return [[(self.ids[row], label) for row, label in zip(*pair, strict=True)] for pair in pairs]

    def state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        facts = {
            "features": list(self.widths.items()),
            "scales": self.cues.scales,
            "risk": asdict(self.risk),
            "novelty": asdict(self.novelty),
            "ids": self.ids,
        }
        return facts, {"labels": self.labels, **self.cues.tensors()}

    @classmethod
    def restore(cls, facts: dict[str, Any], tensors: dict[str, Tensor]) -> "Combined":
        detector = cls()
        detector.widths, detector.ids, detector.labels = dict(facts["features"]), facts["ids"], tensors["labels"]
        detector.cues = Cues.restore(list(detector.widths), facts["scales"], tensors)
        detector.risk, detector.novelty, detector.fitted = Risk(**facts["risk"]), Novelty(**facts["novelty"]), True
        return detector
