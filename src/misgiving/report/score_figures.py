"""Figures that read score tables."""

from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any

import numpy as np
import pandas as pd

from misgiving.metrics.calibration import reliability
from misgiving.metrics.ranking import Ranking
from misgiving.metrics.thresholds import wrong
from misgiving.report.canvas import BLACK, BLUE, LINES, ORANGE, VERMILION, Plot, legend_below, literal, panels
from misgiving.report.study import Study
from misgiving.report.variant import Variant
from misgiving.runs import STREAMS

_SHOWN = ("variance", "msp", "risk", "novelty", "knn", "mahalanobis")
_LEAST_IN_BIN = 10
_MOST_PANELS, _POINTS = 6, 400


def _tables(variant: Variant, *roles: str) -> dict[str, pd.DataFrame]:
    scores = variant.runs[0].scores
    return {name: scores[scores["set"] == name] for name in variant.names(*roles)}


def _lines(available: list[str], detectors: tuple[str, ...] = _SHOWN) -> Iterator[tuple[str, dict[str, Any]]]:
    styles = dict(zip(_SHOWN, LINES, strict=True)) | {"temperature": LINES[0]}
    return ((name, styles[name]) for name in detectors if name in available)


def roc(variant: Variant) -> Iterator[Plot]:
    tasks = {
        f"errors on {name}": (table, wrong(table)) for name, table in _tables(variant, "clean", "corrupted").items()
    }
    for name, table in _tables(variant, "novel").items():
        both = pd.concat([_tables(variant, "clean")["test"], table])
        tasks[f"novel: {name}"] = both, (both["set"] == name).to_numpy(bool)
    if tasks := {title: task for title, task in tasks.items() if 0 < task[1].sum() < len(task[1])}:
        figure, axes = panels(list(tasks), 3, 4.2, 3.6)
        for panel, (table, positive) in zip(axes, tasks.values(), strict=True):
            for detector, style in _lines(variant.detectors):
                ranking = Ranking.of(table[detector].to_numpy(), positive)
                panel.plot(*ranking.roc(), label=detector, **style)
            panel.set(xlabel="false positive rate", ylabel="true positive rate")
        legend_below(figure, axes)
        yield Plot("roc", "ROC curves", "Errors and novel inputs are positive.", figure)


def histograms(variant: Variant) -> Iterator[Plot]:
    clean = _tables(variant, "clean")["test"]
    groups = {"clean, correct": clean[~wrong(clean)]}
    groups |= {
        f"{n}, misclassified": t[wrong(t)]
        for n, t in (_tables(variant, "corrupted") or _tables(variant, "clean")).items()
    }
    groups |= {f"{name}, novel": table for name, table in _tables(variant, "novel").items()}
    detectors = [variant.own_score, "risk", "novelty"]
    figure, axes = panels(detectors, 3, 4.2, 3.3)
    for panel, detector in zip(axes, detectors, strict=True):
        logs = {name: np.log10(np.maximum(t[detector].to_numpy(), 1e-300)) for name, t in groups.items() if len(t)}
        pooled = np.concatenate(list(logs.values()))
        edges = np.linspace(np.quantile(pooled, 0.005), pooled.max() + 1e-6, 51)
        for (name, values), style in zip(logs.items(), cycle(LINES)):
            shares = np.histogram(values.clip(edges[0]), edges)[0] / len(values)
            panel.stairs(shares, edges, label=literal(name), linewidth=1.5, **style)
        kind = "shipped" if detector in ("risk", "novelty") else "static"
        if (threshold := variant.mean("test", detector, f"threshold_{kind}")) > 0:
            panel.axvline(np.log10(threshold), color=BLACK, linestyle=":", label="threshold")
        panel.set(xlabel=f"log₁₀ {detector}", ylabel="share of the group")
    legend_below(figure, axes)
    yield Plot(
        "histograms",
        "Score histograms",
        "The threshold is the shipped one for risk and novelty, else the static one.",
        figure,
    )


def risk_coverage(study: Study) -> Iterator[Plot]:
    """Of several detectors for one model, or of `risk` for each of the first few models."""
    sets = dict(islice(study.having("clean", "corrupted").items(), _MOST_PANELS))
    figure, axes = panels(list(sets), 3, 4.8, 3.2)
    for panel, (name, variants) in zip(axes, sets.items(), strict=True):
        for variant in variants[: len(LINES)]:
            run = next(run for run in variant.runs if any(entry.name == name for entry in run.record.sets))
            lines = {detector: (detector, style) for detector, style in _lines(run.record.detectors)}
            if len(study.variants) > 1:
                lines = {"risk": (literal(variant.label), LINES[study.variants.index(variant) % len(LINES)])}
            table = run.scores_of([name], ["label", "prediction", "verdict", *lines])
            for detector, (label, style) in lines.items():
                coverage, risk = Ranking.of(table[detector].to_numpy(), wrong(table)).risk_coverage()
                shown = np.linspace(len(risk) // 50, len(risk) - 1, _POINTS).astype(int)  # the first few are noise
                panel.plot(100 * coverage[shown], 100 * risk[shown], label=label, **style)
            if (accepted := (table["verdict"] == "accept").to_numpy(bool)).any():
                point = 100 * accepted.mean(), 100 * wrong(table)[accepted].mean()
                panel.plot(*point, "o", color=lines["risk"][1]["color"], markersize=9, markeredgecolor=BLACK, zorder=3)
        panel.set(xlabel="coverage (% of inputs kept)", ylabel="errors among them (%)")
    axes[0].plot([], "o", color="white", markersize=9, markeredgecolor=BLACK, label="shipped thresholds")
    legend_below(figure, axes)
    caption = (
        "A curve keeps the most trusted inputs first, and lower is better. The dot is what the monitor accepts. It can "
        "lie off the curve of risk, since the monitor also rejects novel inputs."
    )
    if len(study.runs) > 1:
        caption += f" The curves are those of risk, for one seed of up to {len(LINES)} models."
    yield Plot("risk_coverage", "Risk and coverage", caption, figure)


def reliability_diagram(variant: Variant) -> Iterator[Plot]:
    tables = _tables(variant, "clean", "corrupted")
    figure, axes = panels(list(tables), 3, 4.8, 3.2)
    for panel, table in zip(axes, tables.values(), strict=True):
        panel.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
        for detector, style in _lines(variant.detectors, ("msp", "temperature", "risk")):
            stated, observed, counts = reliability(1 - table[detector].to_numpy(), ~wrong(table))
            shown = counts >= _LEAST_IN_BIN
            panel.plot(stated[shown], observed[shown], marker="o", markersize=3, label=detector, **style)
        panel.set(xlabel="stated probability of being right", ylabel="observed accuracy")
    legend_below(figure, axes)
    caption = f"Points below the diagonal are overconfident. Bins of fewer than {_LEAST_IN_BIN} inputs are left out."
    yield Plot("reliability", "Reliability", caption, figure)


def streams(variant: Variant) -> Iterator[Plot]:
    arrays = variant.runs[0].arrays(STREAMS)
    for name in (name for name in variant.names("novel") if f"{name}/novelty/errors" in arrays):
        mistrust, shifted, limit = (arrays[f"{name}/novelty/{key}"] for key in ("mistrust", "shifted", "limit"))
        figure, (course, errors) = panels(["one stream, judged by novelty", "errors of all streams"], 2, 6.4, 3.2)
        steps = np.arange(len(mistrust))
        course.fill_between(steps, 0, shifted, color=ORANGE, alpha=0.3, step="mid", linewidth=0, label="novel inputs")
        course.plot(steps, mistrust, color=BLUE, linewidth=0.4, label="mistrust")
        course.axhline(float(limit), color=VERMILION, linestyle="--", label="alarm threshold")
        course.set(xlabel="step", ylabel="mistrust", ylim=(0, 1.02))
        edges = np.geomspace(0.01, 100, 41)
        for detector, style in _lines(variant.detectors, ("variance", "msp", "mahalanobis", "novelty")):
            percent = (100 * arrays[f"{name}/{detector}/errors"]).clip(edges[0])
            errors.stairs(np.histogram(percent, edges)[0], edges, label=detector, linewidth=1.5, **style)
        errors.set(xlabel="wrong decisions in a stream (%)", ylabel="streams", xscale="log")
        errors.xaxis.set_major_formatter("{x:g}")
        errors.minorticks_off()
        legend_below(figure, [course, errors])
        yield Plot(
            f"streams_{name}",
            f"Drift alarms for {name}",
            "The alarm is on while mistrust is above its threshold.",
            figure,
        )
