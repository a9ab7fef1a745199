"""Keeps the most and the least trusted images, so that a report needs neither the data nor the model."""

import numpy as np
import pandas as pd

from misgiving.preprocessing import conform, to_bytes
from misgiving.shifts import EvaluationSet

_EACH, _LARGEST_SIDE = 10, 96


def gallery(sources: list[EvaluationSet], scores: pd.DataFrame) -> dict[str, np.ndarray]:
    """`<set>/rows` are rows of the score table, from most to least trusted; `<set>/images` are N×H×W×C."""
    arrays = {}
    for source in sources:
        if source.perturb is None:
            trust = scores.loc[scores["set"] == source.name, "novelty" if source.kind == "novel" else "risk"]
            order, each = np.argsort(trust.to_numpy(), kind="stable"), min(_EACH, len(trust) // 2)
            rows = np.concatenate([order[:each], order[len(order) - each :]])
            channels, *sides = source.examples.images.shape[1:]
            shape = (channels, *(max(1, round(side * min(1, _LARGEST_SIDE / max(sides)))) for side in sides))
            arrays[f"{source.name}/rows"] = trust.index.to_numpy()[rows]
            arrays[f"{source.name}/images"] = (
                to_bytes(conform(source.examples[rows].images, shape)).movedim(1, -1).numpy()
            )
    return arrays
