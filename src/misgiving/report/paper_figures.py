"""The paper's three kinds of figure. They read metrics, so they serve one run and a comparison alike."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from misgiving.report.canvas import (
    BLACK,
    BLUE,
    GREEN,
    ORANGE,
    VERMILION,
    Plot,
    legend_below,
    literal,
    logarithmic,
    panels,
)
from misgiving.report.study import Study
from misgiving.report.variant import Variant

_MEANS = (
    ("mean", "all", BLACK, "o"),
    ("mean_correct", "correct", BLUE, "s"),
    ("mean_wrong", "misclassified", VERMILION, "^"),
)


def _draw_snr(panel: Axes, variant: Variant, shift: str) -> None:
    score, levels = variant.own_score, [entry for entry in variant.sets("perturbed") if entry.shift == shift]
    snr = [variant.mean(entry.name, "model", "snr") for entry in levels]
    for metric, label, colour, marker in _MEANS:
        means = [variant.mean(entry.name, score, metric) for entry in levels]
        panel.plot(snr, means, color=colour, marker=marker, markersize=4, label=label)
    panel.axhline(
        variant.mean("test", score, "threshold_statistical"), color=GREEN, ls="--", label="statistical threshold"
    )
    rises = variant.values(shift, score, "statistical_level")
    for entry, place in zip(levels, snr, strict=True):
        if entry.level in rises:
            mean = variant.mean(entry.name, score, "mean")
            panel.plot(
                place, mean, "*", color=ORANGE, markersize=14, markeredgecolor=BLACK, label="first significant level"
            )
    panel.set(xlabel="SNR (dB)", ylabel=f"mean {score}")
    panel.invert_xaxis()
    logarithmic(panel)


def against_snr(study: Study) -> Iterator[Plot]:
    cases = [(v, shift) for v in study.variants for shift in dict.fromkeys(str(s.shift) for s in v.sets("perturbed"))]
    if cases:
        shifts = len({shift for _, shift in cases})
        figure, axes = panels(
            [f"{variant.label}: {shift}" for variant, shift in cases], shifts if 1 < shifts < 5 else 4
        )
        for panel, (variant, shift) in zip(axes, cases, strict=True):
            _draw_snr(panel, variant, shift)
        legend_below(figure, axes)
        caption = "The perturbation grows from left to right. A curve without a star has no significant level."
        yield Plot("snr", "Mean score against signal-to-noise ratio", caption, figure)


def by_corruption(study: Study) -> Iterator[Plot]:
    for name, variants in study.having("corrupted").items():
        if variants := [variant for variant in variants if variant.groups(name, "corruption")]:
            figure, axes = panels([variant.label for variant in variants], 2, 6.4, 3.4)
            for panel, variant in zip(axes, variants, strict=True):
                groups, score = variant.groups(name, "corruption"), variant.own_score
                places = np.arange(len(groups))
                for offset, (metric, label, colour, marker) in zip((-0.1, 0.1), _MEANS[1:], strict=True):
                    means = [variant.mean(group, score, metric) for group in groups.values()]
                    panel.plot(places + offset, means, marker, color=colour, label=label)
                panel.axhline(
                    variant.mean("test", score, "threshold_static"), color=BLACK, ls="--", label="static threshold"
                )
                panel.set_xticks(places, [literal(group) for group in groups], rotation=40, ha="right")
                panel.set_ylabel(f"mean {score}, log scale")
                logarithmic(panel)
            legend_below(figure, axes)
            caption = "A missing mark means that the corruption caused no error."
            yield Plot(f"corruptions_{name}", f"Mean score for each corruption of {name}", caption, figure)


def counts(study: Study) -> Iterator[Plot]:
    if sets := study.having("novel", "corrupted"):
        height = 1.5 + 0.65 * max(map(len, sets.values()))
        figure, axes = panels(list(sets), 2, 6.4, height)
        for panel, (name, variants) in zip(axes, sets.items(), strict=True):
            cases = [(variant, kind) for variant in variants for kind in ("static", "statistical")]
            places = np.arange(len(cases))
            for offset, metric, label, colour in (
                (-0.2, "tp", "true positives", BLUE),
                (0.2, "fp", "false positives", ORANGE),
            ):
                found = [variant.mean(name, variant.own_score, f"{metric}_{kind}") for variant, kind in cases]
                panel.bar_label(
                    panel.barh(places + offset, found, 0.4, color=colour, label=label),
                    fmt="{:,.0f}",
                    fontsize=7,
                    padding=2,
                )
            panel.set_yticks(places, [literal(f"{kind}: {variant.label}") for variant, kind in cases])
            panel.set(xlabel="inputs above the threshold")
            panel.margins(x=0.12)
            panel.invert_yaxis()
        legend_below(figure, axes)
        caption = (
            "The score is the variance, or msp if the model has none. On a corrupted set, true positives are errors "
            "and false positives correct answers; on a novel set they are novel and clean inputs."
        )
        yield Plot("counts", "True and false positives at the two thresholds", caption, figure)
