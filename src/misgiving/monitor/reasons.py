"""Says in one sentence why an input was not accepted."""

import numpy as np
import torch
from torch import Tensor

from misgiving.monitor.scorer import Scorer

_SENTENCES = {
    "likely_error": "The answer is doubtful, mostly from {cue}: such answers are wrong {risk} of the time.",
    "new_content": "This seems to be a new kind of input, judging mostly from {cue}.",
    "changed_appearance": "This looks or sounds unlike the training data, judging mostly from {cue}.",
}


def _leading_cues(scorer: Scorer, parts: Tensor, weights: Tensor) -> list[str]:
    """The wording of the cue that adds most, with those of one wording taken together."""
    wordings = [cue.wording for cue in scorer.evidence.cues]
    weighed = [wording for wording, weight in zip(wordings, weights.tolist(), strict=True) if weight]
    distinct = list(dict.fromkeys(weighed or wordings))
    belongs = torch.tensor([[wording == one for one in distinct] for wording in wordings], dtype=parts.dtype)
    return [distinct[place] for place in (parts @ belongs).argmax(1).tolist()]


def _chance(risk: float) -> str:
    return f"about {risk:.0%}" if risk >= 0.01 else "under 1%"


def reasons(scorer: Scorer, scores: dict[str, Tensor], causes: np.ndarray) -> np.ndarray:
    """Empty for an accepted input."""
    texts, novelty = np.full(len(causes), "", object), scorer.novelty
    for cause in set(causes.tolist()) - {""}:
        rows = np.flatnonzero(causes == cause).tolist()
        z = scores["cues"][rows]
        if cause == "likely_error":
            parts, weights = scorer.risk.parts(z, scores["appearance"][rows]), scorer.risk.weights.sum(0)
        else:
            parts, weights = novelty.parts(z), novelty.weights * novelty.belongs[:, int(cause != "new_content")]
        pairs = zip(scores["risk"][rows].tolist(), _leading_cues(scorer, parts, weights), strict=True)
        texts[rows] = [_SENTENCES[cause].format(risk=_chance(risk), cue=cue) for risk, cue in pairs]
    return texts
