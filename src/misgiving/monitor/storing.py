"""A scorer as the fields and tensors of a bundle, and back."""

from typing import Any

import torch
from torch import Tensor

from misgiving.features.extractor import Extractor
from misgiving.monitor.cues import CUES
from misgiving.monitor.novelty import Novelty
from misgiving.monitor.risk import Risk
from misgiving.monitor.schema import Manifest, StoredCue
from misgiving.monitor.scorer import Evidence, Scorer
from misgiving.utils.tensors import under, within


def stored(scorer: Scorer) -> tuple[dict[str, Any], dict[str, Tensor]]:
    cues, tensors = [], dict[str, Tensor]()
    for place, cue in enumerate(scorer.evidence.cues):
        tensors |= under(f"cues.{place}", cue.tensors())
        cues.append(
            StoredCue(
                name=cue.name,
                layer=cue.layer,
                median=float(scorer.evidence.medians[place]),
                spread=float(scorer.evidence.spreads[place]),
                risk_weight=float(scorer.risk.weights[place]),
                novelty_weight=float(scorer.novelty.weights[place]),
                two_sided=bool(scorer.novelty.two_sided[place]),
            )
        )
    return {
        "model": scorer.extractor and scorer.extractor.map,
        "widths": list(scorer.widths.items()),
        "cues": cues,
        "risk_offset": scorer.risk.offset,
        "temperature": scorer.temperature,
    }, tensors


def restored(manifest: Manifest, tensors: dict[str, Tensor], extractor: Extractor | None) -> Scorer:
    entries = manifest.cues
    cues = [CUES[cue.name].restore(cue.layer, within(f"cues.{place}", tensors)) for place, cue in enumerate(entries)]
    medians, spreads = torch.tensor([(cue.median, cue.spread) for cue in entries], dtype=torch.float64).T.contiguous()
    risk = Risk([cue.risk_weight for cue in entries], manifest.risk_offset, [cue.heavy_tailed for cue in cues])
    novelty = Novelty([cue.novelty_weight for cue in entries], [cue.two_sided for cue in entries])
    return Scorer(
        extractor, Evidence(cues, medians, spreads), risk, novelty, manifest.temperature, dict(manifest.widths)
    )
