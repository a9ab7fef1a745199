"""The paper's statistical threshold."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Rise:
    """The first level at which scores are significantly higher. `effect` is the rank-biserial correlation."""

    level: float
    threshold: float
    p_value: float
    effect: float


def first_rise(levels: Iterable[tuple[float, np.ndarray, np.ndarray]], confidence: float) -> Rise | None:
    """`levels` holds (level, clean scores, the same samples' scores at that level), weakest first.

    Each level takes a one-sided Wilcoxon signed-rank test without the zero differences. The threshold is the mean
    score at the first significant one.
    """
    for level, clean, shifted in levels:
        differences = (shifted - clean)[shifted != clean]
        if count := len(differences):
            test = stats.wilcoxon(differences, alternative="greater")
            if test.pvalue < 1 - confidence:
                effect = 4 * test.statistic / (count * (count + 1)) - 1
                return Rise(level, float(shifted.mean()), float(test.pvalue), float(effect))
    return None
