"""Says in words why an input was not accepted."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from misgiving.decisions.thresholds import Thresholds
from misgiving.monitor.cues import Latent
from misgiving.monitor.scorer import Scorer

_NEIGHBOURS_NAMED = 3
_HEADINGS = {"novelty": "unlike the training data", "risk": "likely error"}


@dataclass(frozen=True)
class Coreset:
    """The ids and class numbers of the training examples that reasons can name."""

    ids: list[str]
    labels: list[int]


def _leading_cues(scorer: Scorer, parts: Tensor, weights: Tensor) -> list[str]:
    """The wording of the cue that adds most, with those of one name taken together."""
    wordings = [cue.wording for cue in scorer.evidence.cues]
    distinct = list(
        dict.fromkeys(wording for wording, weight in zip(wordings, weights.tolist(), strict=True) if weight)
    )
    belongs = torch.tensor([[wording == one for one in distinct] for wording in wordings], dtype=parts.dtype)
    return [distinct[place] for place in (parts @ belongs).argmax(1).tolist()]


def reasons(
    scorer: Scorer,
    scores: dict[str, Tensor],
    verdict: np.ndarray,
    limits: Thresholds,
    coreset: Coreset,
    classes: list[str],
) -> np.ndarray:
    """Empty for an accepted input."""
    texts, rows = np.full(len(verdict), "", object), (verdict != "accept").nonzero()[0]
    if not len(rows):
        return texts
    z = scores["cues"][rows]
    leading = {
        name: _leading_cues(scorer, score.parts(z), score.weights)
        for name, score in (("risk", scorer.risk), ("novelty", scorer.novelty))
    }
    space = next(cue.space for cue in reversed(scorer.evidence.cues) if isinstance(cue, Latent))
    nearest = space.neighbours.nearest(space.embed(scores["embedding"][rows]), _NEIGHBOURS_NAMED).tolist()
    values = {name: scores[name].tolist() for name in _HEADINGS}
    for place, row in enumerate(rows):
        name = "novelty" if verdict[row] == "reject" else "risk"
        value, limit = values[name][row], getattr(limits, name)
        times = f"{value / limit:,.2f} times" if limit > 0 else "above"
        examples = ", ".join(f"{coreset.ids[i]} (class {classes[coreset.labels[i]]})" for i in nearest[place])
        texts[row] = (
            f"{_HEADINGS[name]}: {name} {value:.3g} is {times} its threshold {limit:.3g}, mostly from "
            f"{leading[name][place]}; nearest training examples: {examples}"
        )
    return texts
