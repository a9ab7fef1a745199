"""Figures that compare the variants of a sweep."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from misgiving.report.canvas import BLUE, LINES, ORANGE, Plot, legend_below, literal, panels
from misgiving.report.contests import BASELINE
from misgiving.report.study import Study
from misgiving.report.variant import Variant

_LEADERS, _MOST_PANELS = 8, 6
_FOLLOWED = ("trust_lapse", "latent_distance", "latent_similarity", "novelty", "risk", "msp")


def _spread(variant: Variant, name: str, detector: str, metric: str) -> float:
    values = variant.values(name, detector, metric)
    return float(np.std(values, ddof=1)) if len(values) > 1 else 0.0


def leaders(study: Study) -> Iterator[Plot]:
    contests = [contest for contest in study.contests if contest.task != "accuracy"][-_MOST_PANELS:]
    if len(study.runs) == 1 or not contests:
        return
    figure, axes = panels([contest.title for contest in contests], 2, 6.0, 3.4)
    for panel, contest in zip(axes, contests, strict=True):
        entries = contest.entries[:_LEADERS]
        entries += [baseline for baseline in [contest.entry_of(BASELINE)] if baseline and baseline not in entries]
        for place, entry in enumerate(entries):
            spread = _spread(entry.variant, contest.name, entry.detector, contest.metric)
            kind = ("the best, or tied with it", BLUE, "o") if entry.is_among_the_best else ("behind", ORANGE, "s")
            panel.errorbar(entry.value, place, xerr=spread, label=kind[0], color=kind[1], marker=kind[2])
        panel.set_yticks(range(len(entries)), [literal(contest.name_of(entry)) for entry in entries])
        panel.set(xlabel=contest.metric_title + " (lower is better)" * (contest.metric == "augrc"))
        panel.locator_params("x", nbins=4)
        panel.invert_yaxis()
    legend_below(figure, axes)
    yield Plot("leaders", "The leading methods", "A bar is one standard deviation over seeds, either way.", figure)


def _curves(study: Study) -> tuple[str, list[dict[float, Variant]]]:
    """The one number that the sweep varies, and for each model its variants by that number."""
    keys = {setting.partition("=")[0] for variant in study.variants for setting in variant.settings}
    curves = defaultdict[str, dict[float, Variant]](dict)
    for variant in study.variants if len(keys) == 1 else []:
        try:
            curves[variant.runs[0].config["model"]["name"]][float(variant.settings[0].partition("=")[2])] = variant
        except ValueError, IndexError:
            return "", []
    return "".join(keys), [dict(sorted(curve.items())) for curve in curves.values() if len(curve) > 1]


def _draw(panel: Axes, curve: dict[float, Variant], name: str, metric: str) -> None:
    shipped_for_others = "risk" if metric == "auroc" else "novelty"
    followed = {d: style for d, style in zip(_FOLLOWED, LINES, strict=True) if d != shipped_for_others}
    for detector, style in ({"model": {"color": "grey"}} if metric == "accuracy" else followed).items():
        means = [variant.mean(name, detector, metric) for variant in curve.values()]
        spreads = [_spread(variant, name, detector, metric) for variant in curve.values()]
        if not np.isnan(means).all():
            panel.errorbar(list(curve), means, spreads, marker="o", markersize=4, label=detector, **style)
    if 0 < min(curve) <= max(curve) / 4:
        panel.set_xscale("log")
    panel.set_xticks(list(curve), [f"{value:g}" for value in curve])
    panel.minorticks_off()


def against_a_setting(study: Study) -> Iterator[Plot]:
    key, curves = _curves(study)
    tasks = [(name, "auroc", f"novel inputs from {name}") for name in study.having("novel")]
    tasks += [(name, "failure_auroc", f"errors on {name}") for name in study.having("corrupted") or ["test"]]
    tasks = [*tasks[:2], ("test", "accuracy", "the test set")]
    if cases := [(curve, *task) for curve in curves[:3] for task in tasks]:
        models = [next(iter(curve.values())).runs[0].config["model"]["name"] for curve, *_ in cases]
        figure, axes = panels(
            [f"{model}: {case[3]}" for model, case in zip(models, cases, strict=True)], len(tasks), 4, 3.2
        )
        for panel, (curve, name, metric, _) in zip(axes, cases, strict=True):
            _draw(panel, curve, name, metric)
            panel.set(xlabel=literal(key), ylabel="accuracy" if metric == "accuracy" else "AUROC")
        legend_below(figure, axes)
        yield Plot(
            "setting", f"Results against {key}", "A bar is one standard deviation over seeds, either way.", figure
        )
