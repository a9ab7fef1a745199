"""Keeps pictures of the most and the least trusted inputs, so that a report needs neither the data nor the model."""

import numpy as np
import pandas as pd

from misgiving.shifts import EvaluationSet

_EACH = 10


def gallery(sources: list[EvaluationSet], scores: pd.DataFrame) -> dict[str, np.ndarray]:
    """`<set>/rows` are rows of the score table, from most to least trusted; `<set>/images` are N×H×W×C."""
    arrays = {}
    for source in (source for source in sources if source.perturb is None):
        trust = scores.loc[scores["set"] == source.name, "novelty" if source.role == "novel" else "risk"]
        order, each = np.argsort(trust.to_numpy(), kind="stable"), max(1, min(_EACH, len(trust) // 2))
        rows = np.concatenate([order[:each], order[len(order) - each :]])
        if (pictures := source.examples.kind.pictures(source.examples.read(rows))) is not None:
            arrays[f"{source.name}/rows"] = trust.index.to_numpy()[rows]
            arrays[f"{source.name}/images"] = pictures
    return arrays
