"""The highest threshold on risk under which the error among accepted inputs provably stays within a bound."""

import math
from dataclasses import dataclass

import numpy as np

from misgiving.errors import DataError

CONFIDENCE = 0.95
SCOPE = "for data like the labelled sample"
_STARTS = 4
_SHARES_OF_THE_DOUBT = (0.15, 0.2, 0.3, 0.35)
_BISECTIONS = 14


@dataclass(frozen=True)
class Promise:
    """Of `labelled` inputs, `accepted` lay under the threshold, and `wrong` of those were errors."""

    max_error: float
    labelled: int
    accepted: int
    wrong: int

    def __str__(self) -> str:
        return (
            f"at most {100 * self.max_error:.3g}% of the accepted answers are wrong, with {CONFIDENCE:.0%} confidence, "
            f"{SCOPE} ({self.accepted:,} of its {self.labelled:,} inputs were accepted, {self.wrong:,} of them wrongly)"
        )


def fewest_labels(max_error: float, doubt: float = 1 - CONFIDENCE) -> int:
    """It takes this many right answers in a row."""
    return math.ceil(math.log(doubt) / math.log1p(-max_error))


def _most_provable(counts: np.ndarray, errors: np.ndarray, max_error: float) -> int | None:
    """The last of the nested sets that passes an exact binomial test, when they are tested from the smallest on.

    Such a sequence needs no correction, but one early error would end it. So it has several starts, each with a share
    of the doubt, and one that reaches the next start hands its share on (the fallback procedure of Wiens, 2003).
    """
    from scipy.stats import binom  # slow to import, and scoring does not need it

    if not len(counts):
        return None
    p_values, doubt = binom.cdf(errors, counts, max_error), 1 - CONFIDENCE
    least = min(fewest_labels(max_error, doubt * _SHARES_OF_THE_DOUBT[0]), counts[-1])
    wanted = np.geomspace(least, max(least, 0.6 * counts[-1]), _STARTS).round()  # or equal ones could lose their order
    starts = [*np.minimum(counts.searchsorted(wanted), len(counts) - 1), len(counts)]
    best, level = None, 0.0
    for start, end, share in zip(starts, starts[1:], _SHARES_OF_THE_DOUBT, strict=False):
        level += doubt * share
        failed = np.flatnonzero(p_values[start:end] > level)
        passed = failed[0] if len(failed) else end - start
        best, level = (int(start + passed) - 1 if passed else best), (0.0 if len(failed) else level)
    return best


def bound_error(risk: np.ndarray, wrong: np.ndarray, eligible: np.ndarray, max_error: float) -> tuple[float, Promise]:
    """The threshold, and what it promises. The labels behind `wrong` must have played no part in the order of `risk`.

    Only the `eligible` inputs can be accepted at all.
    """
    order = np.flatnonzero(eligible)[np.argsort(risk[eligible])]
    counts = np.flatnonzero(np.diff(risk[order], append=np.inf)) + 1
    errors = wrong[order].cumsum()[counts - 1]
    if (best := _most_provable(counts, errors, max_error)) is None:
        raise DataError(_what_can_be_promised(counts, errors, len(risk), max_error))
    threshold = 1.0 if counts[best] == len(order) else float(risk[order[counts[best] - 1]])
    return threshold, Promise(max_error, len(risk), int(counts[best]), int(errors[best]))


def _what_can_be_promised(counts: np.ndarray, errors: np.ndarray, labelled: int, max_error: float) -> str:
    opening = f"max_error={max_error:g} cannot be promised from these {labelled:,} labelled inputs."
    low, high = max_error, 0.99
    if _most_provable(counts, errors, high) is None:
        return f"{opening} No bound can: it takes at least {fewest_labels(max_error):,} right answers."
    for _ in range(_BISECTIONS):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if _most_provable(counts, errors, middle) is None else (low, middle)
    high = math.ceil(1000 * high) / 1000
    while (best := _most_provable(counts, errors, high)) is None:  # the starts move with the bound
        high += 0.001
    offer = f"They can promise max_error={high:.3g}, and then {counts[best] / labelled:.0%} are accepted."
    for factor in np.geomspace(1.2, 1000, 40):
        if _most_provable((counts * factor).round(), ((errors + 0.5) * factor).round() - factor // 2, max_error):
            return f"{opening} {offer} Your bound would take about {float(f'{factor * labelled:.2g}'):,.0f} labels."
    return f"{opening} {offer} More labels would hardly help: even the most trusted answers are wrong too often."
