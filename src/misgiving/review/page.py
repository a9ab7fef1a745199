"""The review as one HTML page that needs no network."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from misgiving.decisions.assessment import CAUSES
from misgiving.decisions.error_bound import SCOPE, Promise
from misgiving.metrics.ranking import wilson_interval
from misgiving.report.html import embedded, shown, template
from misgiving.report.table import Table
from misgiving.review.figures import over_time
from misgiving.review.totals import ALARMS, Totals

_GROUPS_SHOWN = 20
_TITLES = {"novelty": "The most unfamiliar inputs", "risk": "The most doubtful answers"}

Pictures = dict[str, np.ndarray]


def _share(count: float, total: float) -> str:
    return f"{count / total:.1%} ({count:,.0f} of {total:,.0f})" if total else "–"


def _promise(promise: Promise, sums: pd.Series) -> str:
    opening = f"At most {100 * promise.max_error:.3g}% of the accepted answers were to be wrong, {SCOPE}."
    if not sums.get("accepted_labelled"):
        return f"{opening} Labels for accepted inputs would show whether it held: give them as --labels."
    wrong, count = int(sums["accepted_wrong"]), int(sums["accepted_labelled"])
    if wrong <= promise.max_error * count:
        return f"{opening} It held."
    if wilson_interval(wrong, count)[0] <= promise.max_error:
        return f"{opening} More were wrong, but these labels are too few to tell that from chance."
    return f"{opening} It did not hold. Calibrate again on labelled inputs like these."


def headline(totals: Totals, promise: Promise | None) -> Iterator[tuple[str, str]]:
    sums = totals.periods.sum()
    causes = ", ".join(f"{name.replace('_', ' ')} {sums[name]:,.0f}" for name in CAUSES if sums[name])
    yield "Accepted", f"{_share(sums['accept'], sums['count'])}." + f" Of the others: {causes}." * bool(causes)
    yield "Estimated accuracy", f"{totals.estimator.estimate(sums['count'], sums['expected_errors'], sums['reject'])}."
    if totals.labels is not None:
        yield (
            "By the labels",
            f"Accuracy is {_share(sums['labelled'] - sums['wrong'], sums['labelled'])}. Wrong among the accepted "
            f"answers: {_share(sums['accepted_wrong'], sums['accepted_labelled'])}.",
        )
    if promise is not None:
        yield "The promise", _promise(promise, sums)
    if alarms := [
        f"{name.replace('_', ' ')} {_share(n, sums['count'])}" for name in ALARMS if (n := sums[f"alarm_{name}"])
    ]:
        yield "Steps in alarm", f"{'; '.join(alarms)}."


def _by_group(title: str, sums: pd.DataFrame, totals: Totals) -> Table:
    """Ranked by the least share stopped that the counts allow, so that a group of one input does not lead."""
    stopped = (sums["count"] - sums["accept"]) / sums["count"]
    worst = sums.loc[(stopped - sums["count"] ** -0.5).nlargest(_GROUPS_SHOWN).index]
    header, rows = [title.capitalize(), "Commonest cause", "Inputs", "Flagged", "Rejected", "Estimated accuracy"], []
    for name, row in worst.iterrows():
        cause = row[list(CAUSES)].idxmax().replace("_", " ") if row[list(CAUSES)].any() else "–"
        shares = row["flag"], row["reject"], row["count"] - row["expected_errors"]
        rows.append([name or "(none)", cause, f"{row['count']:,.0f}", *(f"{n / row['count']:.1%}" for n in shares)])
        rows[-1] += [_share(row["accepted_wrong"], row["accepted_labelled"])] if totals.labels else []
    caption = "The most affected come first" + (f": {len(worst)} of {len(sums):,}." if len(worst) < len(sums) else ".")
    return Table(f"By {title}", caption, header + ["Wrong among accepted"] * bool(totals.labels), rows, 2)


def nearest_ids(row: dict[str, Any]) -> dict[str, str]:
    """With their classes."""
    return {
        name: row[f"{key}_class"]
        for key, name in row.items()
        if key.startswith("nearest_") and f"{key}_class" in row and name
    }


def _case(row: dict[str, Any], score: str, inputs: Pictures, training: Pictures) -> dict[str, Any]:
    own = {"text": row["text"]} if row.get("text") else shown(inputs[row["id"]]) if row["id"] in inputs else {}
    nearest = [
        {"id": name, "label": label, "shown": shown(training[name]) if name in training else {}}
        for name, label in nearest_ids(row).items()
    ]
    return row | {"score": f"{score} {row[score]:.3g}", "shown": own, "nearest": nearest}


def render(totals: Totals, promise: Promise | None, inputs: Pictures, training: Pictures, notes: list[str]) -> str:
    return template("review.html.j2").render(
        headline=list(headline(totals, promise)),
        notes=notes,
        figure=embedded(over_time(totals)),
        tables=[_by_group(title, sums, totals) for title, sums in totals.useful_groups().items()],
        cases={
            _TITLES[score]: [_case(row, score, inputs, training) for row in rows]
            for score, rows in totals.doubtful.items()
        },
    )
