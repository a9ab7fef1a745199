"""The tables that say who won each task."""

from collections.abc import Iterator

from misgiving.metrics.standings import LEVEL, Gap
from misgiving.report.contests import BASELINE, Contest, Entry
from misgiving.report.study import Study
from misgiving.report.table import Table
from misgiving.report.tables import OF_NOVELTY

_OF_ERRORS = {
    "failure_auroc": "AUROC",
    "augrc": "AUGRC",
    "aurc": "AURC",
    "failure_aupr": "AUPR",
    "failure_fpr95": "FPR95",
}
_METRICS = {"accuracy": {"accuracy": "Accuracy"}, "errors": _OF_ERRORS, "novel": OF_NOVELTY}
_CAPTIONS = {
    "accuracy": "",
    "errors": (
        "Errors are the positive class. Averaged over all coverages, AUGRC is the share of all inputs that are kept "
        "and wrong, and AURC the error rate among those kept. For both, lower is better. "
    ),
    "novel": (
        "Novel inputs are the positive class. FPR80 is the share of clean inputs flagged when 80% of novel ones are. "
    ),
}
_BOLD = "The winner is in bold. Where no method beats all others by more than chance, those that may be best have a †."


def style_of(metric: str) -> str:
    return {"accuracy": ".2%", "augrc": ".5f", "aurc": ".5f", "auroc": ".4f", "failure_auroc": ".4f"}.get(metric, ".3f")


def figure_of(contest: Contest, entry: Entry, interval: bool = False) -> str:
    return entry.variant.text(contest.name, entry.detector, contest.metric, style_of(contest.metric), interval)


def _marked(contest: Contest, entry: Entry, is_tie: bool, interval: bool = False) -> str:
    return figure_of(contest, entry, interval) + "†" * (is_tie and entry.is_among_the_best)


def overview(study: Study) -> Iterator[Table]:
    """A row for each method, and a column for each task."""
    contests = [contest for contest in study.contests if contest.task != "accuracy"]
    places = {(e.variant, e.detector): None for contest in contests for e in contest.entries}
    methods = [(v, d) for v in study.variants for d in v.detectors if (v, d) in places]
    rows, bold = {method: [method[0].label, method[1], *["–"] * len(contests)] for method in methods}, set()
    for column, contest in enumerate(contests, start=2):
        is_tie = not contest.has_winner
        for entry in contest.entries:
            rows[entry.variant, entry.detector][column] = _marked(contest, entry, is_tie)
        bold |= {(methods.index((entry.variant, entry.detector)), column) for entry in contest.best}
    if rows:
        header = [f"{c.metric_title}, {c.title.removeprefix('Finding ')}" for c in contests]
        caption = f"A higher AUROC is better, and a lower AUGRC. {_BOLD}"
        yield Table("All tasks", caption, ["Model", "Detector", *header], list(rows.values()), 2, frozenset(bold))


def rankings(study: Study) -> Iterator[Table]:
    for contest in study.contests:
        metrics, is_tie = _METRICS[contest.task], not contest.has_winner
        others = [metric for metric in metrics if metric != contest.metric]
        labels = 1 if contest.task == "accuracy" else 2
        rows = [
            [entry.variant.label, entry.detector][:labels]
            + [_marked(contest, entry, is_tie, interval=True)]
            + [entry.variant.text(contest.name, entry.detector, m, style_of(m)).split(":")[0] for m in others]
            for entry in contest.entries
        ]
        header = [*["Model", "Detector"][:labels], *(metrics[metric] for metric in (contest.metric, *others))]
        bold = frozenset((row, labels) for row, entry in enumerate(contest.entries) if entry.is_among_the_best)
        yield Table(contest.title, _CAPTIONS[contest.task] + _BOLD, header, rows, labels, bold)


def p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def _test_cells(gap: Gap | None, with_seeds: bool, outcome: str, metric: str = "auroc") -> list[str]:
    if gap is None:
        return [outcome, *["–"] * (2 + with_seeds)]
    of_seeds = ["–" if gap.p_seeds is None else p_text(gap.p_seeds)] * with_seeds
    return [
        outcome if gap.is_real else f"likely {outcome}" if gap.is_likely else "tie",
        format(gap.value, "+.5f" if metric == "augrc" else "+.4f"),
        p_text(gap.p_inputs),
        *of_seeds,
    ]


def tests(study: Study) -> Iterator[Table]:
    for contest in study.contests:
        with_seeds = any(entry.to_best and entry.to_best.p_seeds is not None for entry in contest.entries)
        p_values, rows = ["p over inputs", *["p over seeds"] * with_seeds], []
        header = ["Model", "Detector", "Against the best", f"Gap in {contest.metric_title}", *p_values]
        leading = "wins" if contest.has_winner else "likely wins" if len(contest.best) == 1 else "tie"
        for entry in contest.entries:
            row = [entry.variant.label, entry.detector]
            row += _test_cells(entry.to_best, with_seeds, "loses" if entry.to_best else leading, contest.metric)
            if contest.task != "accuracy":
                outcome = "–" if not entry.to_baseline else "better" if entry.to_baseline.value > 0 else "worse"
                row += _test_cells(entry.to_baseline, with_seeds, outcome)
            rows.append(row)
        if contest.task != "accuracy":
            header += [f"Against {BASELINE}", "Gain in AUROC", *(f"{title}, {BASELINE}" for title in p_values)]
        caption = (
            f"Paired tests, with p-values that are corrected for the number of methods. A gap counts if each of "
            f"its p-values is under {LEVEL}. The baseline {BASELINE} is that of the same model. "
            "A gap is likely if only the correction of the test over seeds stands against it."
        )
        yield Table(f"Tests: {contest.title[0].lower()}{contest.title[1:]}", caption, header, rows, 2)
