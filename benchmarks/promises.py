"""Whether the promises of finished runs hold, beside MAPIE: `python benchmarks/promises.py RUN...`.

A run's validation and test data stand for the population, so every true rate is known exactly. Each refit draws a fresh
validation sample from it. Run this where the runs were made, so that their data is found.
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from mapie.classification import SplitConformalClassifier
from mapie.risk_control import BinaryClassificationController
from sklearn.base import BaseEstimator, ClassifierMixin
from timing import print_table

import misgiving
from misgiving import Monitor, Outputs
from misgiving.experiment.origins import origin_of
from misgiving.runs import Run

REFITS, LABELS, MAX_ERROR, COVERAGE, REFERENCES = 200, 3000, 0.05, 0.95, 1000


class GivenProbabilities(ClassifierMixin, BaseEstimator):
    """MAPIE wants an estimator; this one's inputs are its probabilities."""

    def fit(self, x, y=None):
        self.classes_, self.n_features_in_ = np.arange(x.shape[1]), x.shape[1]
        return self

    def predict_proba(self, x):
        return x

    def predict(self, x):
        return x.argmax(1)


def outputs_of(monitor: Monitor, *sets) -> tuple[Outputs, np.ndarray]:
    with torch.no_grad():
        parts = [
            monitor.scorer.extractor(examples.for_network(slice(start, start + 250)))
            for examples in sets
            for start in range(0, len(examples), 250)
        ]
    whole, labels = Outputs.join(parts), [monitor.classes.index(label) for one in sets for label in one.labels]
    return Outputs.of(whole.embedding, whole.logits), np.array(labels)


def by_mapie(softmax: np.ndarray, labels: np.ndarray, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which inputs it accepts, and its prediction sets."""
    top = softmax.max(1)
    controller = BinaryClassificationController(
        lambda p: np.column_stack([1 - p, p]), "precision", 1 - MAX_ERROR, confidence_level=0.95
    ).calibrate(top[sample], softmax[sample].argmax(1) == labels[sample])
    sets = SplitConformalClassifier(GivenProbabilities().fit(softmax), COVERAGE)
    threshold = controller.best_predict_param
    accepted = top >= (np.inf if threshold is None else threshold)
    return accepted, sets.conformalize(softmax[sample], labels[sample]).predict_set(softmax)[1][..., 0]


def rows(folder: Path) -> Iterator[list[str]]:
    monitor, splits = misgiving.load(folder), origin_of(Run(folder).config).load_splits()
    train = outputs_of(monitor, splits.train.sample(REFERENCES))
    population, labels = outputs_of(monitor, splits.val, splits.test)
    softmax = population.logits.double().softmax(1).numpy()
    wrong, places = softmax.argmax(1) != labels, np.arange(len(labels))
    in_hindsight = wrong[np.argsort(-softmax.max(1))].cumsum() <= MAX_ERROR * (places + 1)
    figures, random = {"misgiving": [], "MAPIE": []}, np.random.default_rng(0)
    for _ in range(REFITS):
        sample = random.choice(places, LABELS)
        validation = population[torch.from_numpy(sample)], labels[sample]
        result = Monitor.from_outputs(*train, *validation, max_error=MAX_ERROR, coverage=COVERAGE).assess(population)
        answers = (result.verdict == "accept", result.prediction_set), by_mapie(softmax, labels, sample)
        for found, (accepted, sets) in zip(figures.values(), answers, strict=True):
            broken = wrong[accepted].sum() > MAX_ERROR * accepted.sum()
            found.append([broken, accepted.mean(), sets[places, labels].mean(), sets.sum(1).mean()])
    for name, found in figures.items():
        broken, accepted, covered, size = np.mean(found, 0)
        best = (np.flatnonzero(in_hindsight).max() + 1) / len(labels)
        shares = [f"{share:.1%}" for share in (accepted, accepted / best, covered)]
        yield [folder.name, name, f"{broken * REFITS:.0f} of {REFITS}", *shares, f"{size:.3f}"]


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    header = ["Run", "Method", "Bound broken", "Accepted", "Of the best softmax threshold", "Coverage", "Size of a set"]
    print_table(header, (row for folder in sys.argv[1:] for row in rows(Path(folder))))
