"""Says in words why an input was not accepted."""

import numpy as np
import torch

from misgiving.detectors import Combined
from misgiving.monitor.thresholds import Thresholds
from misgiving.outputs import Outputs

_NEIGHBOURS_NAMED = 3
_HEADINGS = {"novelty": "unlike the training data", "risk": "likely error"}
_CAUSES = {
    "odds": "low confidence",
    "energy": "weak evidence for any class",
    "variance": "high variance",
    "latent": "its distance from every class",
    "magnitude": "unusually strong features",
    "texture": "unusual texture, colour or spectrum",
    "flatness": "unusual contrast or level",
    "layout": "its likeness to another class",
}


def reasons(
    detector: Combined,
    outputs: Outputs,
    cues: dict[str, torch.Tensor],
    scores: dict[str, np.ndarray],
    verdict: np.ndarray,
    limits: Thresholds,
    classes: list[str],
) -> np.ndarray:
    """Empty for an accepted input."""
    texts, rows = np.full(len(verdict), "", object), (verdict != "accept").nonzero()[0]
    if not len(rows):
        return texts
    stopped = torch.from_numpy(rows)
    leading = detector.leading({name: values[stopped] for name, values in cues.items()})
    nearest = detector.nearest(outputs[stopped], _NEIGHBOURS_NAMED)
    for place, row in enumerate(rows):
        score = "novelty" if verdict[row] == "reject" else "risk"
        value, limit = scores[score][row], getattr(limits, score)
        times = f"{value / limit:,.2f} times" if limit > 0 else "above"
        examples = ", ".join(f"{name} (class {classes[label]})" for name, label in nearest[place])
        texts[row] = (
            f"{_HEADINGS[score]}: {score} {value:.3g} is {times} its threshold {limit:.3g}, mostly from "
            f"{_CAUSES[leading[score][place]]}; nearest training examples: {examples}"
        )
    return texts
