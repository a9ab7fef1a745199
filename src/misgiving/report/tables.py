"""The report's tables of plain metrics."""

from collections.abc import Iterator

from misgiving.metrics.measurement import DISTANCE_GROUPS
from misgiving.report.study import Study
from misgiving.report.table import COUNT, PERCENT, SCORE, Table
from misgiving.report.variant import Variant
from misgiving.utils.console import listing

OF_NOVELTY = {"auroc": "AUROC", "aupr": "AUPR", "fpr80": "FPR80", "fpr95": "FPR95"}
_OWN_SCORE = "The own score is the variance, or msp if the model has none."


def joined(variant: Variant, name: str, detector: str, metrics: tuple[str, ...], style: str) -> str:
    texts = [variant.text(name, detector, metric, style) for metric in metrics]
    return texts[0].split(":")[0] if len(set(texts)) == 1 and not texts[0][0].isdigit() else " / ".join(texts)


def _with_msp(variants: list[Variant]) -> Iterator[tuple[Variant, str]]:
    return ((variant, detector) for variant in variants for detector in dict.fromkeys([variant.own_score, "msp"]))


def paper_thresholds(study: Study) -> Iterator[Table]:
    novel = list(study.having("novel"))
    header = ["Model", "Score", "Static", "Statistical", "at σ", "Effect size"]
    for name in novel:
        header += [f"Mean on {name}", "TP / FP, static", "TP / FP, statistical"]
    rows = []
    for variant, detector in _with_msp(study.variants):
        metrics = (
            "threshold_static",
            "threshold_statistical",
            "statistical_level",
            "statistical_effect",
        )
        row = [variant.label, detector, *(variant.text("test", detector, m, SCORE).split(":")[0] for m in metrics)]
        for name in novel:
            row.append(variant.text(name, detector, "mean", SCORE))
            row += [
                joined(variant, name, detector, (f"tp_{kind}", f"fp_{kind}"), COUNT)
                for kind in ("static", "statistical")
            ]
        rows.append(row)
    caption = (
        "Static: the mean score of correct clean samples. Statistical: the mean score at the first level of Gaussian "
        "noise that raises it significantly (Wilcoxon), and undefined if none does. TP are novel inputs above a "
        "threshold, FP clean ones."
    )
    yield Table("Thresholds and semantic shift", caption, header, rows, 2)


def paper_rates(study: Study) -> Iterator[Table]:
    header = [
        "Model",
        "Score",
        "Clean accuracy",
        "Accuracy",
        "TMR / FMR, static",
        "TMR / FMR, statistical",
        "Failure AUROC",
    ]
    caption = "TMR is the share of errors above the threshold, FMR that of correct answers. All corruptions are pooled."
    for name, variants in (study.having("corrupted") or study.having("clean")).items():
        rows = [
            [variant.label, detector]
            + [variant.text(source, "model", "accuracy", ".2%") for source in ("test", name)]
            + [
                joined(variant, name, detector, (f"tmr_{kind}", f"fmr_{kind}"), PERCENT)
                for kind in ("static", "statistical")
            ]
            + [variant.text(name, detector, "failure_auroc", interval=True)]
            for variant, detector in _with_msp(variants)
        ]
        yield Table(f"Errors caught on {name}", caption, header, rows, 2)


def _by_detector(
    title: str, caption: str, name: str, variants: list[Variant], metrics: dict[str, str], style: str
) -> Table:
    rows = [
        [variant.label, detector, *(variant.text(name, detector, metric, style) for metric in metrics)]
        for variant in variants
        for detector in variant.detectors
    ]
    return Table(title, caption, ["Model", "Detector", *metrics.values()], rows, 2)


def by_distance(study: Study) -> Iterator[Table]:
    caption = "Plain means, as OpenOOD reports them."
    for distance, group in DISTANCE_GROUPS.items():
        names = {s.name: None for variant in study.variants for s in variant.sets("novel") if s.distance == distance}
        if len(names) > 1:
            variants = [variant for variant in study.variants if variant.values(group, "msp", "auroc")]
            title = f"Mean over the {distance} novel sets: {', '.join(names)}"
            yield _by_detector(title, caption, group, variants, OF_NOVELTY, ".4f")


def streams(study: Study) -> Iterator[Table]:
    metrics = {
        "stream_error_p95": "Error that 95% of streams stay under",
        "streams_under_10_percent": "Streams under 10% error",
        "stream_false_alarms": "Clean steps in alarm",
        "streams_under_1_percent": "Streams under 1% error",
        "stream_shifts_missed": "Shifts missed",
    }
    for name, variants in study.having("novel").items():
        if variants := [variant for variant in variants if variant.values(name, "novelty", "stream_error_p95")]:
            delays = listing([f"{v.text(name, 'novelty', 'stream_delay', '.1f')} ({v.label})" for v in variants], 6)
            caption = (
                "A stream's error is its share of wrong drift decisions. "
                f"Novel inputs that pass before novelty raises the alarm, on average: {delays}."
            )
            yield _by_detector(
                f"Streams that switch between the test set and {name}", caption, name, variants, metrics, ".2%"
            )


def calibration(study: Study) -> Iterator[Table]:
    rows = [
        [
            variant.label,
            name,
            detector,
            *(variant.text(name, detector, metric, ".4f") for metric in ("ece", "nll", "brier")),
        ]
        for variant in study.variants
        for name in variant.names("clean", "corrupted")
        for detector in ("msp", "temperature", "risk")
        if detector in variant.detectors
    ]
    caption = "msp is the softmax, temperature the same after scaling, risk the monitor's estimate. Lower is better."
    yield Table("Calibration", caption, ["Model", "Set", "Score", "ECE", "NLL", "Brier"], rows, 3)


def perturbations(study: Study) -> Iterator[Table]:
    header = ["Model", "Set", "SNR, dB", "Accuracy", "Accepted", "Wrong among those"]
    header += [f"Failure AUROC, {score}" for score in ("own score", "msp", "risk")]
    rows = [
        [
            variant.label,
            name,
            variant.text(name, "model", "snr", ".1f"),
            variant.text(name, "model", "accuracy", PERCENT),
        ]
        + [variant.text(name, "monitor", metric, PERCENT).split(":")[0] for metric in ("accepted", "accepted_error")]
        + [variant.text(name, score, "failure_auroc").split(":")[0] for score in (variant.own_score, "msp", "risk")]
        for variant in study.variants
        for name in variant.names("perturbed")
    ]
    if rows:
        caption = f"{_OWN_SCORE} An AUROC is undefined where all answers are right, or all are wrong."
        yield Table("Noise and attacks", caption, header, rows, 2)


def acceptance(study: Study) -> Iterator[Table]:
    header = ["Model", "Set", "Accepted", "Wrong among those", "Accuracy", "Estimated without labels"]
    cells = (
        ("monitor", "accepted"),
        ("monitor", "accepted_error"),
        ("model", "accuracy"),
        ("model", "estimated_accuracy"),
    )
    rows = [
        [variant.label, name]
        + [variant.text(name, *cell, PERCENT, interval=True) for cell in cells]
        + [variant.text(name, "model", "coverage", PERCENT), variant.text(name, "model", "set_size", ".2f")]
        for variant in study.variants
        for name in variant.names("clean", "corrupted", "novel")
    ]
    caption = (
        "At the shipped thresholds. No novel input should be accepted. The last two columns describe prediction sets."
    )
    yield Table("What is accepted", caption, [*header, "Sets with the true class", "Classes in a set"], rows, 2)


def by_class(study: Study) -> Iterator[Table]:
    shown = {"accepted": "Accepted", "flagged": "Flagged", "rejected": "Rejected", "right_stopped": "Right but stopped"}
    for name, variants in study.having("clean", "corrupted").items():
        rows = [
            [variant.label, label, variant.text(name, "model", f"recall/{label}", PERCENT)]
            + [variant.text(name, "monitor", f"{metric}/{label}", PERCENT) for metric in shown]
            for variant in variants
            for label in (
                m.removeprefix("recall/") for m in variant.metrics["metric"].unique() if m.startswith("recall/")
            )
        ]
        if rows:
            caption = (
                "By the true class. The last column is the share of its right answers that are flagged or rejected."
            )
            yield Table(f"{name} by class", caption, ["Model", "Class", "Accuracy", *shown.values()], rows, 2)


def groups(study: Study) -> Iterator[Table]:
    header = ["Model", "Group", "Inputs", "Accuracy", "Failure AUROC, own score", "Failure AUROC, msp", "Accepted"]
    for name, variants in study.having("clean", "corrupted").items():
        columns = dict.fromkeys(
            c for v in variants for s in v.sets("clean", "corrupted") if s.name == name for c in s.columns
        )
        for column in columns:
            rows = [
                [v.label, value, v.text(group, "model", "count", COUNT), v.text(group, "model", "accuracy", PERCENT)]
                + [v.text(group, detector, "failure_auroc") for detector in (v.own_score, "msp")]
                + [v.text(group, "monitor", "accepted", PERCENT)]
                for v in variants
                for value, group in v.groups(name, column).items()
            ]
            if rows:
                yield Table(
                    f"{name} by {column}",
                    _OWN_SCORE,
                    header,
                    rows,
                    2,
                )


def sources(study: Study) -> Iterator[Table]:
    rows = {}
    for run in study.runs:
        for name, entry in (("train", run.record.train), *((s.shift or s.name, s) for s in run.record.sets)):
            rows[name, entry.fingerprint] = [name, entry.origin, entry.fingerprint, f"{entry.count:,}"]
    caption = "Every figure in this report was measured on these inputs. A copy or a subset is not the official set."
    yield Table("Sources", caption, ["Set", "Source", "Fingerprint", "Inputs"], list(rows.values()), 3)
