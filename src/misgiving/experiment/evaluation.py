"""The test loop's batches, and the Lightning callback that scores them."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from misgiving import runs
from misgiving.data.batches import OrderedBatches, Share, slices
from misgiving.data.examples import Examples
from misgiving.data.splits import Splits
from misgiving.detectors import MSP, MutualInformation, OddsVariance, StandardMargin, Variance
from misgiving.errors import NotApplicableError
from misgiving.experiment.ablation import Ablation
from misgiving.experiment.bundling import write_bundle
from misgiving.experiment.gallery import gallery
from misgiving.experiment.origins import Origin
from misgiving.experiment.planning import Plan
from misgiving.experiment.results import save_arrays, write_left_out, write_results
from misgiving.experiment.score_table import ScoreTable
from misgiving.features.extractor import Extractor
from misgiving.features.reference import Reference
from misgiving.models import Method
from misgiving.monitor import Monitor
from misgiving.monitor.calibrating import saving_labels_for
from misgiving.monitor.fitting import Findings, gather_reference
from misgiving.monitor.sampling import LabelledBatch
from misgiving.runs.record import JobRecord, RunRecord, SetRecord
from misgiving.shifts.base import Batch, EvaluationSet
from misgiving.utils.console import progress, say
from misgiving.utils.files import atomic

_MOST_VALIDATION = 20_000  # their features are held in memory


class EvaluationBatches:
    """All sets as one test loader. Each batch knows its set, and is the same for any number of processes."""

    def __init__(self, sets: list[EvaluationSet], classes: list[str], share: Share) -> None:
        self.classes = classes
        self.places = share.of([(source, rows) for source in sets for rows in slices(source.examples)])

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Batch]:
        return (source.batch(rows, self.classes) for source, rows in self.places)


def _labelled(examples: Examples, classes: list[str], title: str) -> Iterator[LabelledBatch]:
    batches = OrderedBatches(examples, classes)
    return (LabelledBatch(x, y, ids.tolist()) for x, y, ids in progress(batches, title, len(batches)))


def _findings(extractor: Extractor, notes: list[str], splits: Splits, settings: dict[str, Any]) -> Findings:
    train = _labelled(splits.train, splits.classes, "Sampling the training set")
    val = _labelled(splits.val.sample(_MOST_VALIDATION), splits.classes, "Reading the validation set")
    reference, seen = gather_reference(extractor, splits.kind, train, val, settings["references"], settings["coreset"])
    batches = _InputsAndLabels(splits.train.sample(settings["references"]), splits.classes)
    return Findings(replace(reference, train_batches=batches), seen, splits.classes, notes)


class _InputsAndLabels(OrderedBatches):
    def __iter__(self) -> Iterator[Any]:
        return ((x, y) for x, y, _ in super().__iter__())


@dataclass(eq=False, repr=False)
class Evaluation(pl.Callback):
    """Fits the monitor and the detectors, scores every batch, and writes the bundle and the results."""

    folder: Path
    job: JobRecord
    splits: Splits
    plan: Plan
    origin: Origin
    notes: list[str] = field(default_factory=list)
    not_applicable: dict[str, str] = field(default_factory=dict)
    reference: Reference = field(init=False)
    table: ScoreTable = field(init=False)

    def on_test_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        assert isinstance(module, Method)
        say("Fitting the monitor and the detectors")
        settings = self.job.config["monitor"]
        findings = _findings(*self.origin.extractor(module, self.splits), self.splits, settings)
        monitor = Monitor.from_findings(
            findings, self.plan.rates, settings["novelty"], settings["cues"], module.blueprint
        )
        self.origin.save_kept()
        if trainer.is_global_zero and not self.job.config["scores_only"]:
            self.notes += write_bundle(monitor, module, self.splits.val, self.folder / runs.BUNDLE)
        self.reference, fitted = findings.reference, []
        bayesian = [] if self.reference.val.variance is None else [StandardMargin(), OddsVariance()]
        sampled = [] if self.reference.val.draws is None else [MutualInformation()]
        for detector in (Variance(), *bayesian, *sampled, MSP(), *self.plan.detectors):
            try:
                fitted.append(detector.fit(self.reference))
            except NotApplicableError as reason:
                self.not_applicable[detector.name] = str(reason)
        as_fitted = saving_labels_for(self.plan.rates, self.reference)
        ablation = Ablation(monitor.scorer, as_fitted, settings["novelty"]) if settings["ablation"] else None
        kept = {
            detector.name: rows
            for detector in fitted
            if (rows := self.origin.kept_scores(detector, module, self.splits))
        }
        self.table = ScoreTable(monitor, fitted, ablation, kept)

    def on_test_batch_end(
        self, trainer: pl.Trainer, module: pl.LightningModule, outputs: Any, batch: Batch, index: int, loader: int = 0
    ) -> None:
        self.table.add(batch, self.reference.model()(outputs))

    def on_test_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.origin.save_kept()
        others = [trainer.strategy.broadcast(self.table.batches, rank) for rank in range(1, trainer.world_size)]
        if trainer.is_global_zero:
            for batches in others:
                self.table.batches |= batches
            self._write_tables()
            say("Computing metrics")
            write_results(self.folder, self._record())

    def _write_tables(self) -> None:
        tested = [source for source in self.plan.sets if source.role != "calibration"]
        scores = self.table.frame(tested)
        calibration = self.table.frame([source for source in self.plan.sets if source.role == "calibration"])
        for name, frame in ((runs.SCORES, scores), (runs.CALIBRATION, calibration)):
            with atomic(self.folder / name) as path:
                frame.to_parquet(path, index=False)
        write_left_out(self.folder, self.splits.account.left_out)
        save_arrays(self.folder / runs.GALLERY, gallery(tested, scores))

    def _record(self) -> RunRecord:
        monitor = self.table.monitor
        sets = [
            SetRecord(
                name=source.name,
                kind=source.role,
                shift=source.shift,
                level=source.level,
                distance=source.distance,
                columns=list(self.table.further_columns(source)),
                **source.examples.record(),
            )
            for source in self.plan.sets
        ]
        assert monitor.summary is not None and monitor.summary.accuracy is not None
        notes = self.job.notes + self.notes + monitor.summary.notes + self.origin.advice(monitor.summary.accuracy)
        return RunRecord(
            **dict(self.job.model_copy(update={"notes": notes})),
            detectors=list(self.table.detector_columns),
            not_applicable=self.not_applicable,
            sets=sets,
            rates=asdict(self.plan.rates),
            thresholds={name: getattr(monitor.thresholds, name) for name in ("risk", "novelty", "appearance")},
            class_thresholds={
                name: {
                    monitor.classes[c]: limit for c, limit in getattr(monitor.thresholds, f"{name}_by_class").items()
                }
                for name in ("risk", "novelty")
            },
            promise=str(monitor.calibration.from_labels.promise or ""),
            accuracy_estimator=asdict(monitor.calibration.from_labels.accuracy),
            drift_limits=monitor.calibration.drift_test.limits.tolist(),
            references=len(self.reference.train),
            coreset=len(self.reference.coreset),
        )
