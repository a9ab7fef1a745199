"""Sums over any number of verdicts, in bounded memory."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from misgiving.decisions.accuracy import AccuracyEstimator
from misgiving.decisions.alarms import NAMES
from misgiving.decisions.assessment import CAUSES, VERDICTS
from misgiving.errors import DataError
from misgiving.review.verdicts import UNLABELLED, Labels, as_typed

ALARMS = NAMES[1:].tolist()
_MOST_PERIODS, _LEAST_ROWS_IN_A_PERIOD = 80, 25
_MOST_GROUPS = 20_000
_DOUBTFUL_SHOWN = 12


def _is(batch: pa.RecordBatch, column: str, value: str) -> np.ndarray:
    if column not in batch.schema.names:
        return np.zeros(len(batch), bool)
    return pc.fill_null(pc.equal(batch[column], value), False).to_numpy(zero_copy_only=False)


def _summed(counts: pd.DataFrame, keys: np.ndarray, names: Any) -> pd.DataFrame:
    return pd.DataFrame({title: np.bincount(keys, counts[title], len(names)) for title in counts}, names)


@dataclass
class Totals:
    """`periods` are `period` rows long, or that many seconds if the verdicts have a column `time`.

    `groups` has a table for each way to group the inputs, and `doubtful` the worst rows by each score.
    """

    classes: list[str]
    estimator: AccuracyEstimator
    labels: Labels | None
    group_columns: list[str]
    rows: int = 0
    timed: bool | None = None
    first_id: str = ""
    period: int = 1
    periods: pd.DataFrame = field(default_factory=pd.DataFrame)
    groups: dict[str, pd.DataFrame] = field(default_factory=dict)
    doubtful: dict[str, list[dict[str, Any]]] = field(default_factory=lambda: {"novelty": [], "risk": []})

    def add(self, batch: pa.RecordBatch, file: str) -> None:
        if not len(batch):
            return
        ids, predictions = as_typed(batch["id"]), as_typed(batch["prediction"])
        counts = self._counts(batch, ids, predictions, file)
        self._add_periods(batch, counts)
        keys = {"predicted class": predictions, "table": pa.repeat(file, len(batch))}
        keys |= {"folder": pc.list_element(pc.split_pattern(ids, "/", max_splits=1, reverse=True), 0)}
        keys["folder"] = pc.if_else(pc.match_substring(ids, "/"), keys["folder"], "")
        for title, values in (keys | {name: as_typed(batch[name]) for name in self.group_columns}).items():
            self._add_groups(title, values.dictionary_encode(), counts)
        for score, verdict in (("novelty", "reject"), ("risk", "flag")):
            values = np.nan_to_num(batch[score].to_numpy(zero_copy_only=False), nan=-1) * counts[verdict].to_numpy()
            rows = np.argpartition(-values, min(_DOUBTFUL_SHOWN, len(values) - 1))[:_DOUBTFUL_SHOWN]
            worst = self.doubtful[score] + _as_typed_rows(batch.take(rows[values[rows] > 0]))
            self.doubtful[score] = sorted(worst, key=lambda row: -row[score])[:_DOUBTFUL_SHOWN]
        self.rows, self.first_id = self.rows + len(batch), self.first_id or ids[0].as_py()

    def _counts(self, batch: pa.RecordBatch, ids: pa.Array, predictions: pa.Array, file: str) -> pd.DataFrame:
        counts = {"count": np.ones(len(batch))} | {name: _is(batch, "verdict", name) for name in VERDICTS}
        risk = batch["risk"].to_numpy(zero_copy_only=False)
        predicted = pc.fill_null(pc.index_in(predictions, pa.array(self.classes)), -3).to_numpy()
        if len(foreign := np.flatnonzero((predicted < 0) & ~np.isnan(risk))):
            raise DataError(
                f"{file} has the prediction {predictions[foreign[0]].as_py()!r}, which is no class of this bundle."
            )
        if len(other := np.flatnonzero(sum(counts[name] for name in VERDICTS) == 0)):
            raise DataError(
                f"{file} has the verdict {batch['verdict'][other[0]].as_py()!r}, not accept, flag or reject."
            )
        counts |= {name: _is(batch, "cause", name) for name in CAUSES}
        counts |= {f"alarm_{name}": _is(batch, "alarm", name) for name in ALARMS}
        if "alarm" not in batch.schema.names:  # from release 0.1
            counts["alarm_novelty"] = _is(batch, "drift", "true")
        counts["expected_errors"] = self.estimator.expected_errors(risk)
        if self.labels is not None:
            labels = self.labels.of(ids)
            labelled, wrong = labels != UNLABELLED, (labels != UNLABELLED) & (labels != predicted)
            counts |= {"labelled": labelled, "wrong": wrong}
            counts |= {"accepted_labelled": labelled & counts["accept"], "accepted_wrong": wrong & counts["accept"]}
        return pd.DataFrame(counts, dtype=float)

    def _add_periods(self, batch: pa.RecordBatch, counts: pd.DataFrame) -> None:
        has_time = "time" in batch.schema.names
        if self.timed is None:
            self.timed, self.period = has_time, 1 if has_time else _LEAST_ROWS_IN_A_PERIOD
        if has_time != self.timed:
            raise DataError("Only some of the tables have a column time. Review them apart.")
        places = _seconds(batch["time"]) if has_time else np.arange(self.rows, self.rows + len(batch))
        keys, starts = pd.factorize(places // self.period * self.period)
        self.periods = _summed(counts, keys, starts).add(self.periods, fill_value=0)
        while np.ptp(self.periods.index) >= _MOST_PERIODS * self.period:
            self.period *= 2
            self.periods = self.periods.groupby(self.periods.index // self.period * self.period).sum()

    def _add_groups(self, title: str, keys: pa.DictionaryArray, counts: pd.DataFrame) -> None:
        """A column with a value for nearly every row, such as a folder for each input, groups nothing."""
        known = self.groups.get(title, pd.DataFrame())
        if len(known) <= _MOST_GROUPS:
            self.groups[title] = _summed(counts, keys.indices.to_numpy(), keys.dictionary.to_pylist()).add(
                known, fill_value=0
            )

    def useful_groups(self) -> dict[str, pd.DataFrame]:
        return {title: table for title, table in self.groups.items() if 1 < len(table) <= _MOST_GROUPS}


def _seconds(times: pa.Array) -> np.ndarray:
    parsed = pd.to_datetime(times.to_pandas(), format="ISO8601", utc=True, errors="coerce")
    if parsed.isna().any():
        raise DataError(
            f"The column time has {times[int(parsed.isna().argmax())].as_py()!r}, not a time such as 2026-01-31T12:00."
        )
    return parsed.dt.as_unit("s").astype("int64").to_numpy()


def _as_typed_rows(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    cells = [as_typed(column) if pa.types.is_string(column.type) else column for column in batch.columns]
    return list(pa.record_batch(cells, batch.column_names).to_pylist())
