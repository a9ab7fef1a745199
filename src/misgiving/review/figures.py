"""The review's figure: verdicts, causes, accuracy and alarms along one axis of time."""

import io

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from misgiving.decisions.assessment import CAUSES
from misgiving.report.canvas import BLACK, BLUE, GREEN, ORANGE, PURPLE, VERMILION
from misgiving.review.totals import ALARMS, Totals

_VERDICTS = {"accept": ("accepted", BLUE), "flag": ("flagged", ORANGE), "reject": ("rejected", VERMILION)}
_CAUSE_COLOURS = (ORANGE, VERMILION, PURPLE, GREEN, BLACK)
_ALARMS = dict(zip(ALARMS, ("more novel inputs", "more likely errors", "another mix of classes"), strict=True))


def _stacked(panel: Axes, edges: np.ndarray, layers: dict[tuple[str, str], pd.Series]) -> None:
    below = np.zeros(len(edges) - 1)
    for (label, colour), values in layers.items():
        if values.any():
            panel.stairs(below + values.to_numpy(), edges, baseline=below, fill=True, color=colour, label=label)
            below = below + values.to_numpy()


def _accuracy(panel: Axes, edges: np.ndarray, periods: pd.DataFrame, totals: Totals) -> None:
    sums = zip(periods["count"], periods["expected_errors"], periods["reject"], strict=True)
    estimates = [totals.estimator.estimate(*period) for period in sums]
    value, low, high = (
        np.where(periods["count"] > 0, [100 * getattr(e, end) for e in estimates], np.nan)
        for end in ("value", "low", "high")
    )
    panel.stairs(high, edges, baseline=low, fill=True, color=BLUE, alpha=0.2)
    panel.stairs(value, edges, baseline=None, color=BLUE, label="estimated")
    middles = edges[:-1] + np.diff(edges) / 2
    if (unreliable := np.array([not estimate.reliable for estimate in estimates]) & (periods["count"] > 0)).any():
        panel.plot(middles[unreliable], value[unreliable], "x", color=VERMILION, markersize=4, label="not reliable")
    if "labelled" in periods:
        panel.plot(middles, 100 - 100 * periods["wrong"] / periods["labelled"], ".", color=BLACK, label="by the labels")


def over_time(totals: Totals) -> bytes:
    """As a PNG file."""
    first, last = totals.periods.index.min(), totals.periods.index.max()
    starts = np.arange(first, last + 2 * totals.period, totals.period)
    periods = totals.periods.reindex(starts[:-1], fill_value=0)
    edges = starts.astype("datetime64[s]") if totals.timed else np.minimum(starts, totals.rows)
    shares = 100 * periods.div(periods["count"].clip(lower=1), axis=0)
    figure = Figure((11, 8.5), layout="constrained")
    volume, causes, accuracy, alarms = figure.subplots(4, sharex=True, height_ratios=(3, 3, 3, 2))
    _stacked(volume, edges, {style: periods[name] for name, style in _VERDICTS.items()})
    _stacked(causes, edges, {(n.replace("_", " "), c): shares[n] for n, c in zip(CAUSES, _CAUSE_COLOURS, strict=True)})
    _accuracy(accuracy, edges, periods, totals)
    colours = (VERMILION, ORANGE, BLUE)
    _stacked(
        alarms, edges, {(text, c): shares[f"alarm_{n}"] for (n, text), c in zip(_ALARMS.items(), colours, strict=True)}
    )
    titles = ("Inputs", "Not accepted, by cause (%)", "Accuracy (%)", "In alarm (%)")
    for panel, title in zip((volume, causes, accuracy, alarms), titles, strict=True):
        panel.set_ylabel(title)
        panel.spines[["top", "right"]].set_visible(False)
        if panel.get_legend_handles_labels()[0]:
            panel.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        else:
            panel.text(0.5, 0.5, "none", ha="center", va="center", color="grey", transform=panel.transAxes)
    alarms.set(
        xlabel="Time (UTC)" if totals.timed else "Inputs, in the order of their rows",
        ylim=(0, 100),
        xlim=edges[[0, -1]],
    )
    alarms.xaxis.set_major_formatter(
        ConciseDateFormatter(alarms.xaxis.get_major_locator()) if totals.timed else "{x:,.0f}"
    )
    figure.savefig(file := io.BytesIO(), format="png", dpi=110)
    return file.getvalue()
