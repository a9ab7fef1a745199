"""Every row of metrics.csv, from the score tables alone. docs/metrics.md defines them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

import numpy as np
import pandas as pd

from misgiving.decisions.accuracy import AccuracyEstimator
from misgiving.decisions.sequential import DriftTest
from misgiving.metrics.calibration import calibration_error
from misgiving.metrics.ranking import Ranking, wilson_interval
from misgiving.metrics.streams import Streams
from misgiving.metrics.thresholds import NO_RISE, STATISTICAL_DETECTORS, rise_over_levels, static_threshold, wrong
from misgiving.runs.record import RunRecord, SetRecord

BAYESIAN_DETECTORS = ("variance", "standard_margin", "odds_variance", "mutual_information")
MAIN_DETECTORS = ("variance", "msp", "risk", "novelty")
DISTANCE_GROUPS = {"near": "near_novel", "far": "far_novel"}
_AVERAGED = ("auroc", "aupr", "aupr_in", "fpr80", "fpr95", "accepted", "rejected")
_VERDICTS = {"accepted": "accept", "flagged": "flag", "rejected": "reject"}
_MOST_GROUPS = 50
_TRUSTED_SHARE = 0.9  # of the validation set, at the threshold that compares detectors across shifts
_PAPER_FMRS = (11.5, 23, 31)  # the published ones for MNIST-C and CIFAR-10-C, and half of the first

# A metric's value, or the reason why it is undefined.
Values = dict[str, float | str]


def _share(name: str, hits: np.ndarray, if_empty: str) -> Values:
    if not len(hits):
        return {name: if_empty}
    low, high = wilson_interval(int(hits.sum()), len(hits))
    return {name: float(hits.mean()), f"{name}_low": low, f"{name}_high": high}


def _trusted(trusted: np.ndarray) -> Values:
    return {"trusted": trusted.mean(), "mistrusted": 1 - trusted.mean()}


def _ranked(prefix: str, ranking: Ranking, if_one_class: str) -> Values:
    names = [prefix + name for name in ("auroc", "auroc_low", "auroc_high", "aupr", "aupr_in", "fpr80", "fpr95")]
    if not ranking.has_both:
        return dict.fromkeys(names, if_one_class)
    precisions = ranking.average_precision(), ranking.mirrored().average_precision()
    return dict(zip(names, (*ranking.auroc(), *precisions, *map(ranking.false_positive_rate, (80, 95))), strict=True))


def _above(
    kind: str, threshold: float | str, rates: tuple[str, str], anomalous: np.ndarray, normal: np.ndarray
) -> Values:
    if isinstance(threshold, str):
        return {f"{name}_{kind}": threshold for name in (*rates, "tp", "fp")}
    return {
        **_share(f"{rates[0]}_{kind}", anomalous > threshold, "there are no errors"),
        **_share(f"{rates[1]}_{kind}", normal > threshold, "no prediction is correct"),
        f"tp_{kind}": int((anomalous > threshold).sum()),
        f"fp_{kind}": int((normal > threshold).sum()),
    }


@dataclass
class Measurement:
    """`measure()` also fills `stream_arrays`."""

    scores: pd.DataFrame
    calibration: pd.DataFrame
    record: RunRecord
    stream_arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.config, self.detectors = self.record.config, self.record.detectors
        self.tables = dict(iter(self.scores.groupby("set"))) | dict(iter(self.calibration.groupby("set")))
        self.thresholds: dict[str, dict[str, float | str]] = {name: {} for name in self.detectors}

    def measure(self) -> pd.DataFrame:
        rows = [
            (name, detector, metric, np.nan, value) if isinstance(value, str) else (name, detector, metric, value, "")
            for name, detector, values in self._all_values()
            for metric, value in values.items()
        ]
        table = pd.DataFrame(rows, columns=["set", "detector", "metric", "value", "note"])
        return pd.concat([table, *self._by_distance(table)], ignore_index=True)

    def _by_distance(self, table: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """Plain means over the near novel sets and over the far ones, as OpenOOD reports them."""
        for distance, group in DISTANCE_GROUPS.items():
            names = [entry.name for entry in self.record.sets if entry.distance == distance]
            rows = table[table["set"].isin(names) & table["metric"].isin(_AVERAGED)]
            if names:
                means = rows.groupby(["detector", "metric"], sort=False, as_index=False)["value"].mean()
                yield means.assign(set=group, note="")

    def _all_values(self) -> Iterator[tuple[str, str, Values]]:
        yield from self._fit_thresholds()
        for entry in self.record.sets:
            if entry.name == "val":
                yield from (("val", *found) for found in self._labelled(self.tables["val"], self.detectors, False))
            if entry.role != "calibration":
                for name, table, detectors in self._groups(entry):
                    by_class = name == entry.name and entry.role in ("clean", "corrupted")
                    measure = self._novel if entry.role == "novel" else partial(self._labelled, by_class=by_class)
                    yield from ((name, detector, values) for detector, values in measure(table, detectors))
            if entry.role in ("clean", "corrupted", "novel", "control"):
                yield from ((entry.name, d, self._as_a_whole(entry, d)) for d in self.detectors)
            if entry.role == "novel":
                yield from self._streams(entry.name)
        for shift, levels in self._levels("perturbed"):
            for detector in (name for name in STATISTICAL_DETECTORS if name in self.detectors):
                yield shift, detector, self._rise(self.tables["test"], levels, detector)
        for detector, reason in self.record.not_applicable.items():
            yield "test", detector, {"not_applicable": reason}

    def _levels(self, role: str) -> Iterator[tuple[str, list[tuple[SetRecord, pd.DataFrame]]]]:
        graded = [entry for entry in self.record.sets if entry.role == role and entry.level is not None]
        for shift, group in groupby(graded, lambda entry: entry.shift):
            yield shift, [(entry, self.tables[entry.name]) for entry in group]

    def _rise(self, clean: pd.DataFrame, levels: list[tuple[SetRecord, pd.DataFrame]], detector: str) -> Values:
        rise = rise_over_levels(clean, levels, detector, self.config["statistical"]["confidence"])
        names = ("threshold_statistical", "statistical_level", "statistical_p", "statistical_effect")
        if rise is None:
            return dict.fromkeys(names, NO_RISE)
        return dict(zip(names, (rise.threshold, rise.level, rise.p_value, rise.effect), strict=True))

    def _fit_thresholds(self) -> Iterator[tuple[str, str, Values]]:
        clean = self.tables[self.config["recipe"]["thresholds_from"]]
        noisy = [level for _, levels in self._levels("calibration") for level in levels]
        for detector, thresholds in self.thresholds.items():
            static = static_threshold(clean, detector)
            thresholds["static"] = "no clean prediction is correct" if np.isnan(static) else static
            rise = self._rise(clean, noisy, detector) if noisy and detector in STATISTICAL_DETECTORS else {}
            if rise:
                thresholds["statistical"] = rise["threshold_statistical"]
            if detector in self.record.thresholds:
                thresholds["shipped"] = self.record.thresholds[detector]
            yield "test", detector, {f"threshold_{kind}": value for kind, value in thresholds.items()} | rise

    def _groups(self, entry: SetRecord) -> Iterator[tuple[str, pd.DataFrame, list[str]]]:
        """The whole set, and its rows for each value of each further column."""
        name, table = entry.name, self.tables[entry.name]
        yield name, table, self.detectors
        groupings = [
            [column] for column in entry.columns if 1 < table[column].nunique() <= min(_MOST_GROUPS, len(table) // 2)
        ]
        if ["corruption"] in groupings and ["severity"] in groupings:
            groupings.append(["corruption", "severity"])
        for columns in groupings:
            detectors = [d for d in self.detectors if len(columns) == 1 or d in MAIN_DETECTORS]
            for values, rows in table.groupby(columns):
                yield "/".join([name, *(f"{c}={v}" for c, v in zip(columns, values, strict=True))]), rows, detectors

    def _verdicts(self, table: pd.DataFrame) -> Values:
        verdict, values = table["verdict"].to_numpy(), Values()
        for name, word in _VERDICTS.items():
            values |= _share(name, verdict == word, "")
        causes = table["cause"].value_counts() if "cause" in table else {}
        values |= {f"cause_{cause}": count / len(table) for cause, count in causes.items() if cause}
        return values | _trusted(verdict == "accept")

    def _verdicts_by_class(self, table: pd.DataFrame, errors: np.ndarray) -> Values:
        """By the true class. `right_stopped` is the share of right answers that are flagged or rejected."""
        verdict = table["verdict"].to_numpy()
        hits = pd.DataFrame({name: verdict == word for name, word in _VERDICTS.items()}).astype(float)
        shares = (
            hits.assign(right_stopped=np.where(errors, np.nan, verdict != "accept"))
            .groupby(table["label"].to_numpy())
            .mean()
        )
        values: Values = {"highest_right_stopped": shares["right_stopped"].max()} if not errors.all() else {}
        by_class = shares.stack().dropna().items() if len(shares) <= _MOST_GROUPS else []
        return values | {f"{metric}/{name}": share for (name, metric), share in by_class}

    def _estimated_accuracy(self, table: pd.DataFrame) -> Values:
        estimator, name = AccuracyEstimator(**self.record.accuracy_estimator), "estimated_accuracy"
        errors = estimator.expected_errors(table["risk"].to_numpy()).sum()
        found = estimator.estimate(len(table), errors, int((table["verdict"] == "reject").sum()))
        return {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}

    def _less_class_limits(self, kind: str, detector: str, table: pd.DataFrame) -> np.ndarray:
        """The scores, lowered by as much as their predicted class's shipped threshold lies above the common one."""
        scores, own = table[detector].to_numpy(), self.record.class_thresholds.get(detector)
        if kind != "shipped" or not own:
            return scores
        raised = (
            table["prediction"].astype(str).map(own).to_numpy(float, na_value=np.nan) - self.record.thresholds[detector]
        )
        return scores - np.nan_to_num(raised)

    def _labelled(self, table: pd.DataFrame, detectors: list[str], by_class: bool) -> Iterator[tuple[str, Values]]:
        errors, stopped = wrong(table), table["verdict"].to_numpy() != "accept"
        model: Values = {"count": len(table), **_share("accuracy", ~errors, "")}
        if "snr" in table and len(snr := table["snr"][np.isfinite(table["snr"])]):
            model["snr"] = snr.mean()
        if by_class:
            recalls = pd.Series(~errors).groupby(table["label"].to_numpy()).mean()
            model["lowest_recall"] = recalls.min()
            yield "monitor", self._verdicts_by_class(table, errors)
            model |= {f"recall/{name}": value for name, value in recalls.items() if len(recalls) <= _MOST_GROUPS}
        if "covered" in table:
            model |= _share("coverage", table["covered"].to_numpy(bool), "") | {"set_size": table["set_size"].mean()}
        yield "model", model | self._estimated_accuracy(table)
        yield (
            "monitor",
            self._verdicts(table)
            | _above("shipped", 0.5, ("tmr", "fmr"), stopped[errors], stopped[~errors])
            | _share("accepted_error", errors[~stopped], "no input is accepted")
            | {"accepted_count": int((~stopped).sum()), "accepted_error_count": int(errors[~stopped].sum())},
        )
        one_class = "no prediction is correct" if errors.any() else "there are no errors"
        for detector in detectors:
            scores = table[detector].to_numpy()
            ranking = Ranking.of(scores, errors)
            values = _ranked("failure_", ranking, one_class) | {"aurc": ranking.risk_coverage()[1].mean()}
            values["augrc"] = ranking.augrc()
            for percent in _PAPER_FMRS:
                values[f"tmr_at_fmr{percent:g}"] = (
                    ranking.true_positive_rate(percent / 100) if ranking.has_both else one_class
                )
            for name, rows in (("mean", scores), ("mean_correct", scores[~errors]), ("mean_wrong", scores[errors])):
                values[name] = rows.mean() if len(rows) else one_class
            for kind, threshold in self.thresholds[detector].items():
                judged = self._less_class_limits(kind, detector, table)
                values |= _above(kind, threshold, ("tmr", "fmr"), judged[errors], judged[~errors])
            if detector in ("msp", "temperature", "risk"):  # these state the probability of an error
                values["ece"] = calibration_error(scores, errors)
            values |= {
                name: table[f"{name}_{detector}"].mean() for name in ("nll", "brier") if f"{name}_{detector}" in table
            }
            yield detector, values

    def _against_clean(self, scores: np.ndarray, detector: str) -> Ranking:
        clean = self.tables["test"][detector].to_numpy()
        return Ranking.of(np.concatenate([clean, scores]), np.arange(len(clean) + len(scores)) >= len(clean))

    def _as_a_whole(self, entry: SetRecord, detector: str) -> Values:
        """How a whole set is seen, whatever its labels."""
        scores = self.tables[entry.name][detector].to_numpy()
        values = _trusted(scores <= self.tables["val"][detector].quantile(_TRUSTED_SHARE))
        if entry.role in ("corrupted", "control"):
            values["shift_auroc"] = self._against_clean(scores, detector).auroc()[0]
        return values

    def _novel(self, table: pd.DataFrame, detectors: list[str]) -> Iterator[tuple[str, Values]]:
        yield "model", {"count": len(table)}
        yield "monitor", self._verdicts(table)
        for detector in detectors:
            novel = table[detector].to_numpy()
            values = _ranked("", self._against_clean(novel, detector), "") | {"mean": novel.mean()}
            for kind, threshold in self.thresholds[detector].items():
                judged = (self._less_class_limits(kind, detector, rows) for rows in (table, self.tables["test"]))
                values |= _above(kind, threshold, ("tpr", "fpr"), *judged)
            yield detector, values

    def _streams(self, name: str) -> Iterator[tuple[str, str, Values]]:
        size, clean, novel = self.config["streams"], self.tables["test"], self.tables[name]
        if not size["count"]:
            return
        streams = Streams.draw(size["count"], size["length"], len(clean), len(novel))
        limits = np.array(self.record.drift_limits)
        for detector in self.detectors:
            test = DriftTest(np.sort(self.tables["val"][detector].to_numpy()), limits)
            metrics, arrays = streams.run(test, clean[detector].to_numpy(), novel[detector].to_numpy())
            self.stream_arrays[f"{name}/{detector}/errors"] = arrays.pop("errors")
            if detector == "novelty":
                self.stream_arrays |= {f"{name}/{detector}/{key}": value for key, value in arrays.items()}
            yield name, detector, {key: "no shift was detected" if np.isnan(v) else v for key, v in metrics.items()}
