"""Tables on whole sets: which of them a detector trusts, and whether its scores track accuracy."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import PermutationMethod, pearsonr, rankdata

from misgiving.report.canvas import BLUE, Plot, panels
from misgiving.report.study import Study
from misgiving.report.table import PERCENT, Table
from misgiving.report.variant import Variant

_FEWEST_MODELS = 5
_PLOTTED = ("msp", "trust_lapse", "novelty")


def counterfactual(study: Study) -> Iterator[Table]:
    caption = (
        "Each threshold is the score that 90% of the validation set stay under. A detector should trust known classes "
        "from another source, and reject novel ones. The last row is the monitor at its shipped thresholds."
    )
    for variant in study.variants:
        known, novel = variant.names("clean", "corrupted"), variant.names("novel")
        if len(known) > 1 and novel:
            columns = [(name, "trusted") for name in known] + [(name, "mistrusted") for name in novel]
            rows = [
                [detector, *(variant.text(name, detector, metric, PERCENT) for name, metric in columns)]
                for detector in (*variant.detectors, "monitor")
            ]
            header = ["Detector", *(f"{name}: {metric}" for name, metric in columns)]
            yield Table(f"Trusted and mistrusted at one threshold: {variant.label}", caption, header, rows)


def controls(study: Study) -> Iterator[Table]:
    sets = [(variant, name) for variant in study.variants for name in variant.names("control")]
    if sets:
        detectors = dict.fromkeys(detector for variant, _ in sets for detector in variant.detectors)
        rows = [[d, *(variant.text(name, d, "shift_auroc") for variant, name in sets)] for d in detectors]
        caption = "AUROC against the test set itself. Far from 0.5, a detector would win on sample rate or padding."
        yield Table("Controls", caption, ["Detector", *(f"{name}, {variant.label}" for variant, name in sets)], rows)


def _points(variants: list[Variant], name: str, detector: str) -> np.ndarray:
    """Accuracy and shift AUROC on the set, for each seed of each model."""
    pairs = [(v.by_seed(name, "model", "accuracy"), v.by_seed(name, detector, "shift_auroc")) for v in variants]
    points = np.array([(accuracy[seed], area[seed]) for accuracy, area in pairs for seed in area]).reshape(-1, 2)
    return np.unique(points, axis=0)  # models that share their weights count once


def generalisation(study: Study) -> Iterator[Table | Plot]:
    caption = "The shift AUROC is that of the set against the model's own test set. It needs no labels."
    for name, variants in study.having("corrupted").items():
        points = {d: _points(variants, name, d) for v in variants for d in v.detectors}
        points = {d: p for d, p in points.items() if len(p) >= _FEWEST_MODELS and np.ptp(p, axis=0).all()}
        if len(variants) < 3 or not points:
            continue
        shuffling = PermutationMethod(9999, random_state=0)  # the usual approximation needs far more points
        tests = {d: pearsonr(*rankdata(found, axis=0).T, method=shuffling) for d, found in points.items()}
        rows = [[d, str(len(points[d])), f"{test.statistic:.2f}", f"{test.pvalue:.2g}"] for d, test in tests.items()]
        header = ["Detector", "Models", "Rank correlation with accuracy", "p-value"]
        yield Table(f"Does the shift AUROC on {name} track the accuracy there?", f"{caption} −1 is best.", header, rows)
        if shown := [detector for detector in _PLOTTED if detector in points]:
            figure, axes = panels(shown, 3, 4.2, 3.3)
            for panel, detector in zip(axes, shown, strict=True):
                panel.scatter(100 * points[detector][:, 0], points[detector][:, 1], s=18, color=BLUE)
                panel.set(xlabel="accuracy (%)", ylabel="shift AUROC")
            yield Plot(
                f"generalisation_{name}",
                f"Shift AUROC against accuracy on {name}",
                "Each point is one trained model.",
                figure,
            )
