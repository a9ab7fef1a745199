"""The latent score against pytorch-ood's KNN plus Mahalanobis on the same features, and the sequential score."""

import tracemalloc
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from pytorch_ood.detector import KNN, Mahalanobis
from timing import print_table, race

import misgiving
from misgiving.decisions.sequential import DriftState, DriftTest
from misgiving.detectors import Reference, TrustLapse

CLASSES, QUERIES = 10, 2000


def latent_row(width: int, references: int) -> list[object]:
    centres, mixing = (
        torch.randn(CLASSES, width),
        torch.randn(width, width) * torch.linspace(1, 0.02, width)[:, None] ** 4,
    )

    def draw(count: int) -> tuple[misgiving.Outputs, torch.Tensor]:
        labels = torch.arange(count) % CLASSES
        features = (centres[labels] + 3 * torch.randn(count, width) @ mixing / width**0.5).relu()
        return misgiving.Outputs.of(features, torch.zeros(count, CLASSES)), labels

    (train, labels), (queries, _) = draw(references), draw(QUERIES)
    reference = Reference(train, labels, [], torch.arange(references), queries)  # every reference is in the coreset
    ours, peers = TrustLapse(), (KNN(None, k=1), Mahalanobis(None))
    fits = {
        "ours": lambda: ours.fit(replace(reference)),  # a reference keeps what was fitted on it
        "peer": lambda: [p.fit_features(train.embedding, labels) for p in peers],
    }
    scores = {
        "ours": lambda: ours.score(queries),
        "peer": lambda: [p.predict_features(queries.embedding) for p in peers],
    }
    (my_fit, their_fit), (mine, theirs) = race(fits, 0, 1).values(), race(scores, 2).values()
    return [width, f"{references:,}", f"{QUERIES / mine:,.0f}", f"{theirs / mine:.1f}×", f"{their_fit / my_fit:.2f}×"]


def sequential_rows() -> Iterator[list[object]]:
    generator = np.random.default_rng(0)
    state = DriftState(DriftTest.calibrate(generator.random(5000), 10, 0.001))
    for size in (1, 1000, 100_000):
        scores = generator.random(size)
        (seconds,) = race({"update": lambda scores=scores: state.update(scores)}, 1).values()
        peaks = []
        tracemalloc.start()
        for updates in (10, 90):
            for _ in range(updates):
                state.update(scores)
            peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        yield [f"{size:,}", f"{size / seconds:,.0f}", f"{peaks[1] / peaks[0]:.2f}×"]


if __name__ == "__main__":
    torch.manual_seed(0)
    misgiving.keep_freed_memory()  # as the commands do; it holds for the peer too
    rows = (latent_row(width, references) for width in (128, 2048) for references in (1000, 50_000))
    print_table(["Dimensions", "References", "Scores a second", "Speed of scoring", "Speed of fitting"], rows)
    print_table(["Batch", "Sequential scores a second", "Peak memory, 100 batches over 10"], sequential_rows())
