"""Says in words why an input was not accepted."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from misgiving.decisions.thresholds import Thresholds
from misgiving.monitor.scorer import Scorer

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
    distinct = distinct or wordings[:1]
    belongs = torch.tensor([[wording == one for one in distinct] for wording in wordings], dtype=parts.dtype)
    return [distinct[place] for place in (parts @ belongs).argmax(1).tolist()]


def reasons(
    scorer: Scorer,
    scores: dict[str, Tensor],
    cause: np.ndarray,
    limits: Thresholds,
    coreset: Coreset,
    classes: list[str],
) -> np.ndarray:
    """Empty for an accepted input."""
    texts, rows = np.full(len(cause), "", object), cause.nonzero()[0]
    if not len(rows):
        return texts
    z, novelty = scores["cues"][rows], scorer.novelty
    of_novelty = novelty.parts(z)
    leading = {
        "likely_error": _leading_cues(
            scorer, scorer.risk.parts(z, scores["appearance"][rows]), scorer.risk.weights.sum(0)
        ),
        "new_content": _leading_cues(scorer, of_novelty, novelty.weights * novelty.belongs[:, 0]),
        "changed_appearance": _leading_cues(scorer, of_novelty, novelty.weights * novelty.belongs[:, 1]),
    }
    nearest, values = scores["nearest"][rows].tolist(), {name: scores[name].tolist() for name in _HEADINGS}
    for place, row in enumerate(rows):
        name = "risk" if cause[row] == "likely_error" else "novelty"
        value, limit = values[name][row], getattr(limits, name)
        times = f"{value / limit:,.2f} times" if limit > 0 else "above"
        examples = ", ".join(f"{coreset.ids[i]} (class {classes[coreset.labels[i]]})" for i in nearest[place])
        texts[row] = (
            f"{_HEADINGS[name]}: {name} {value:.3g} is {times} its threshold {limit:.3g}, mostly from "
            f"{leading[cause[row]][place]}; nearest training examples: {examples}"
        )
    return texts
