"""The two places where we keep code of our own although scikit-learn has the like."""

import numpy as np
import torch
from sklearn import metrics
from sklearn.model_selection import StratifiedGroupKFold
from timing import print_table, race

from misgiving.data.chunks import array_part
from misgiving.data.collecting import collect
from misgiving.data.groups import carve
from misgiving.data.settings import DataSettings
from misgiving.inputs import Images
from misgiving.metrics.ranking import Ranking

generator = np.random.default_rng(0)


def ranking_row(count: int) -> list[str]:
    positive = generator.random(count) < 0.3
    scores = generator.normal(size=count) + positive

    def ours() -> object:
        ranking = Ranking.of(scores, positive)
        return ranking.auroc(), ranking.roc(), ranking.average_precision(), ranking.mirrored().average_precision()

    def theirs() -> object:
        rates = metrics.roc_curve(positive, scores)[:2]
        precisions = (
            metrics.average_precision_score(positive, scores),
            metrics.average_precision_score(~positive, -scores),
        )
        return metrics.auc(*rates), precisions

    mine, library = race({"ours": ours, "library": theirs}, 1).values()
    return [f"ROC, AUROC and both average precisions of {count:,} scores", f"{library / mine:.0f}×"]


def split_row(count: int) -> list[str]:
    labels, groups = generator.integers(10, size=count), generator.integers(count // 5, size=count)
    examples = collect(array_part("", torch.zeros(count, 1, 1).byte().numpy(), labels), Images((1, 1, 1)))
    examples.columns["patient"] = groups
    candidates = {
        "ours": lambda: carve(examples, 0.2, DataSettings()),
        "library": lambda: next(StratifiedGroupKFold(5).split(labels, labels, groups)),
    }
    mine, library = race(candidates, 1).values()
    return [f"A stratified split of {count:,} inputs in {count // 5:,} groups", f"{library / mine:.0f}×"]


if __name__ == "__main__":
    print_table(
        ["Job", "Our speed against scikit-learn's"], [ranking_row(1000), ranking_row(20_000), split_row(20_000)]
    )
