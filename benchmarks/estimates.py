"""The estimate of accuracy on the shifted sets of finished runs: `python benchmarks/estimates.py PYTHON RUN...`.

NannyML needs older libraries than ours, so PYTHON is the interpreter of an environment that has it.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from timing import print_table

import misgiving
from misgiving.experiment.origins import origin_of
from misgiving.experiment.planning import make_plan
from misgiving.runs import Run

_NANNYML = """
import sys, nannyml, pandas
table = pandas.read_csv(sys.argv[1])
classes = {int(name[2:]): name for name in table if name.startswith("p_")}
estimator = nannyml.CBPE(
    ["accuracy"], classes, "label", "classification_multiclass", "prediction", chunk_number=1
).fit(table[table["set"] == "val"])
for _, rows in table[table["set"] != "val"].groupby("set", sort=False):
    print(estimator.estimate(rows.drop(columns="label")).filter(period="analysis").to_df()["accuracy"]["value"].item())
"""


def answers(monitor, name: str, examples) -> tuple[pd.DataFrame, list]:
    """The model's own softmax with the labels, and the monitor's results."""
    batches = [examples.for_network(slice(start, start + 100)) for start in range(0, len(examples), 100)]
    with torch.no_grad():
        logits = torch.cat([monitor.scorer.extractor(batch).logits for batch in batches])
    table = pd.DataFrame(logits.double().softmax(1).numpy()).add_prefix("p_")
    labels = [monitor.classes.index(label) for label in examples.labels]
    table = table.assign(top=table.max(axis=1), prediction=logits.argmax(1).numpy(), label=labels, set=name)
    return table, [monitor.assess(batch) for batch in batches]


def shifted_sets(config: dict, splits) -> Iterator[tuple[str, object]]:
    """Each corruption counts as a set."""
    for source in make_plan(config, splits, []).sets:
        if source.role == "corrupted":
            kinds = source.examples.columns.get("corruption", np.full(len(source.examples), source.name))
            yield from ((kind, source.examples[np.flatnonzero(kinds == kind)]) for kind in np.unique(kinds))


def by_nannyml(python: str, table: pd.DataFrame) -> np.ndarray:
    with tempfile.TemporaryDirectory() as home:
        table.to_csv(path := Path(home) / "answers.csv", index=False)
        environment = os.environ | {"NML_DISABLE_USAGE_LOGGING": "1"}
        printed = subprocess.check_output([python, "-W", "ignore", "-c", _NANNYML, path], env=environment, text=True)
    return np.array(printed.split(), float)


def row(python: str, folder: Path) -> list[str]:
    monitor, config = misgiving.load(folder), Run(folder).config
    splits = origin_of(config).load_splits()
    val = answers(monitor, "val", splits.val)[0]
    tables, results = zip(*(answers(monitor, *named) for named in shifted_sets(config, splits)), strict=True)
    truth = np.array([(table["prediction"] == table["label"]).mean() for table in tables])
    ours = [monitor.estimate_accuracy(result) for result in results]
    threshold = val["top"].quantile((val["prediction"] != val["label"]).mean())
    estimates = (
        [estimate.value for estimate in ours],
        [(table["top"] > threshold).mean() for table in tables],
        by_nannyml(python, pd.concat([val, *tables])),
    )
    held = sum(estimate.low <= true <= estimate.high for estimate, true in zip(ours, truth, strict=True))
    width = np.mean([estimate.high - estimate.low for estimate in ours])
    errors = [f"{100 * np.abs(values - truth).mean():.1f}" for values in estimates]
    return [folder.name, *errors, f"{held} of {len(truth)}", f"{100 * width:.1f}"]


if __name__ == "__main__":
    header = ["Run", "Our mean error, in points", "ATC on the softmax", "NannyML", "Our interval holds", "Its width"]
    print_table(header, (row(sys.argv[1], Path(folder)) for folder in sys.argv[2:]))
