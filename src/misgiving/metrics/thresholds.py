"""The paper's two thresholds, from the score tables."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from misgiving.metrics.wilcoxon import Rise, first_rise
from misgiving.runs.record import SetRecord

STATISTICAL_DETECTORS = ("variance", "msp")
NO_RISE = "no level is significant"


def wrong(table: pd.DataFrame) -> np.ndarray:
    return (table["label"] != table["prediction"]).to_numpy(bool)


def static_threshold(clean: pd.DataFrame, detector: str) -> float:
    """The mean score of correctly classified clean samples."""
    return float(clean[detector][~wrong(clean)].mean())


def rise_over_levels(
    clean: pd.DataFrame, levels: list[tuple[SetRecord, pd.DataFrame]], detector: str, confidence: float
) -> Rise | None:
    """`levels` pairs each perturbed set's record with its rows, weakest first."""

    def pairs() -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
        for entry, table in levels:
            yield entry.level or 0, clean[detector].to_numpy()[table["row"].to_numpy(int)], table[detector].to_numpy()

    return first_rise(pairs(), confidence)
