"""Our figures beside those that the two papers give."""

from collections.abc import Iterator
from typing import NamedTuple

from misgiving.report.study import Study
from misgiving.report.table import PERCENT, SCORE, Table
from misgiving.report.tables import joined
from misgiving.report.variant import Variant


class _Bayesian(NamedTuple):
    accuracy: str
    static: str
    statistical: str
    novel_mean: str
    tmr_and_fmr: str


# Carannante et al. (2022). For each data set: its novel set, its corrupted set, and the models.
_BAYESIAN = {
    "mnist": (
        "fashion_mnist",
        "mnist_c",
        {
            "exvdp": _Bayesian("97.8%", "5.52", "10.21", "163.57", "82% / 25%"),
            "unvdp": _Bayesian("97.8%", "2.03", "3.63", "80.93", "84% / 23%"),
            "envdp": _Bayesian("97.8%", "2.68", "4.12", "75.47", "84% / 23%"),
            "mcdropout": _Bayesian("–", "6.6e-05", "–", "0.0019", "40% / 34%"),
            "bbb": _Bayesian("–", "9.8e-06", "1.7e-05", "5.9e-05", "35% / 26%"),
        },
    ),
    "cifar10": (
        "svhn",
        "cifar10_c",
        {
            "exvdp": _Bayesian("91.8%", "0.036", "0.043", "0.269", "90% / 31%"),
            "unvdp": _Bayesian("91.8%", "0.036", "0.043", "0.196", "90% / 32%"),
            "envdp": _Bayesian("91.8%", "0.004", "0.0059", "0.012", "84% / 32%"),
            "mcdropout": _Bayesian("–", "0.009", "0.01", "0.018", "51% / 46%"),
        },
    ),
}
_UNPUBLISHED = _Bayesian(*"–" * 5)

# Bhaskhar et al. (2022): AUROC, AUPR and FPR80, on the three tasks for which ours stand in.
_TASKS = ("cifar10", "svhn"), ("speech_commands", "held_out"), ("eeg", "novel")
_TRUST_LAPSE = {
    "msp": ("0.760 / 0.770 / 0.358", "0.626 / 0.527 / 0.515", "0.358 / 0.421 / 0.754"),
    "entropy": ("0.761 / 0.752 / 0.357", "0.615 / 0.515 / 0.515", "0.393 / 0.495 / 0.742"),
    "kl_uniform": ("0.775 / 0.786 / 0.347", "0.553 / 0.475 / 0.579", "0.390 / 0.472 / 0.719"),
    "odin": ("0.748 / 0.776 / 0.402", "0.466 / 0.448 / 0.712", "0.325 / 0.388 / 0.790"),
    "mahalanobis": ("0.738 / 0.782 / 0.477", "0.680 / 0.636 / 0.520", "0.633 / 0.651 / 0.525"),
    "dropout": ("0.716 / 0.725 / 0.494", "0.649 / 0.619 / 0.523", "0.647 / 0.619 / 0.583"),
    "trust_lapse": ("0.814 / 0.827 / 0.311", "0.739 / 0.704 / 0.439", "0.771 / 0.701 / 0.335"),
}


def _data_of(variant: Variant) -> str:
    return variant.runs[0].config["data"]["name"]


def _bayesian(variants: list[Variant], data: str) -> Iterator[Table]:
    novel, corrupted, models = _BAYESIAN[data]
    thresholds, rates = [], []
    for variant in variants:
        published, text = models.get(variant.runs[0].config["model"]["name"], _UNPUBLISHED), variant.text
        ours = [text("test", "model", "accuracy", ".2%")]
        ours += [
            text("test", "variance", f"threshold_{kind}", SCORE).split(":")[0] for kind in ("static", "statistical")
        ]
        ours += [text(novel, "variance", "mean", SCORE)]
        areas = [text(novel, detector, "auroc") for detector in ("variance", "msp")]
        thresholds.append(
            [variant.label, *(cell for pair in zip(ours, published, strict=False) for cell in pair), *areas]
        )
        groups = (
            {"pooled": corrupted} | variant.groups(corrupted, "severity")
            if corrupted in variant.names("corrupted")
            else {}
        )
        for severity, name in groups.items():
            row = [variant.label, severity, text(name, "model", "accuracy", PERCENT)]
            row += [joined(variant, name, "variance", ("tmr_static", "fmr_static"), ".0%")]
            row += [published.tmr_and_fmr if name == corrupted else "–"]
            rates.append(row + [text(name, detector, "failure_auroc") for detector in ("variance", "msp")])
    titles = ("Accuracy", "Static threshold", "Statistical threshold", f"Mean on {novel}")
    header = ["Model", *(cell for title in titles for cell in (title, "published")), "AUROC", "msp"]
    caption = "The score is the predictive variance. The published figures are from Carannante et al. (2022)."
    yield Table(f"Published and measured: {data} against {novel}", caption, header, thresholds)
    if rates:
        header = ["Model", "Severity", "Accuracy", "TMR / FMR", "published", "Failure AUROC", "msp"]
        caption += " TMR is the share of errors above the static threshold, and FMR that of correct answers."
        yield Table(f"Published and measured: errors on {corrupted}", caption, header, rates, 2)


def _trust_lapse(variants: list[Variant], data: str, novel: str) -> Table:
    place = _TASKS.index((data, novel))
    rows = [
        [variant.label, detector, joined(variant, novel, detector, ("auroc", "aupr", "fpr80"), ".3f"), figures[place]]
        for variant in variants
        for detector, figures in _TRUST_LAPSE.items()
        if detector in variant.detectors
    ]
    caption = (
        "The published figures are from Bhaskhar et al. (2022), for their own networks and data, so they are a guide."
    )
    header = ["Model", "Detector", "AUROC / AUPR / FPR80", "published"]
    return Table(f"Published and measured: TRUST-LAPSE on {data} against {novel}", caption, header, rows, 2)


def beside_ours(study: Study) -> Iterator[Table]:
    as_published = [
        v for v in study.variants if v.runs[0].config["recipe"]["name"] == "paper" and "variance" in v.detectors
    ]
    for data in _BAYESIAN:
        if variants := [variant for variant in as_published if _data_of(variant) == data]:
            yield from _bayesian(variants, data)
    for data, novel in _TASKS:
        tested = study.having("novel").get(novel, [])
        if variants := [v for v in tested if _data_of(v) == data and "trust_lapse" in v.detectors]:
            yield _trust_lapse(variants, data, novel)
