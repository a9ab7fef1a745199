"""How well stated probabilities match what happens."""

import numpy as np

BINS = 15


def reliability(probability: np.ndarray, happened: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of 15 equal bins that is not empty: the mean probability, the observed share, and the count."""
    bins = np.minimum((probability * BINS).astype(int), BINS - 1)
    counts, stated, observed = (np.bincount(bins, weights, BINS) for weights in (None, probability, happened))
    used = counts > 0
    return stated[used] / counts[used], observed[used] / counts[used], counts[used]


def calibration_error(probability: np.ndarray, happened: np.ndarray) -> float:
    stated, observed, counts = reliability(probability, happened)
    return float(np.average(np.abs(stated - observed), weights=counts))
