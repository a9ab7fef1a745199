"""The test loop's batches, and the Lightning callback that scores them."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from misgiving import runs
from misgiving.console import say
from misgiving.data.batches import OrderedBatches, Share, slices
from misgiving.data.splits import Splits
from misgiving.detectors import MSP, Combined, Detector, Variance
from misgiving.errors import NotApplicableError
from misgiving.evaluation.gallery import gallery
from misgiving.evaluation.results import save_arrays
from misgiving.evaluation.table import ScoreTable
from misgiving.files import atomic
from misgiving.models import Method
from misgiving.monitor import Monitor
from misgiving.monitor.fitting import gather_reference
from misgiving.monitor.thresholds import Rates
from misgiving.probe import Probe
from misgiving.shifts.base import Batch, EvaluationSet

_MOST_HELD_OUT = 20_000  # their features are held in memory


class EvaluationBatches:
    """All sets as one test loader. Each batch knows its set, and is the same for any number of processes."""

    def __init__(self, sets: list[EvaluationSet], classes: list[str], share: Share) -> None:
        self.classes = classes
        self.places = share.of([(source, rows) for source in sets for rows in slices(source.examples)])

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Batch]:
        return (source.batch(rows, self.classes) for source, rows in self.places)


@dataclass(eq=False, repr=False)
class Scoring(pl.Callback):
    """Fits the monitor and the detectors, scores every batch, and writes the bundle and the score tables.

    It adds what it learns to `facts`.
    """

    folder: Path
    facts: dict[str, Any]
    splits: Splits
    sets: list[EvaluationSet]
    detectors: list[Detector]
    rates: Rates
    table: ScoreTable = field(init=False)

    def on_test_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        assert isinstance(module, Method)
        say("Fitting the monitor and the detectors")
        settings, splits = self.facts["config"]["monitor"], self.splits
        self.probe = Probe(module.classifier, settings["layers"])
        held_out = splits.val.sample(_MOST_HELD_OUT)
        train, val = (OrderedBatches(examples, splits.classes) for examples in (splits.train, held_out))
        reference, _ = gather_reference(self.probe, train, val, settings["references"], settings["coreset"])
        combined = Combined(settings["novelty"], settings["ablation"])
        monitor = Monitor.from_reference(combined, reference, splits.classes, self.rates, splits.form, module.blueprint)
        if trainer.is_global_zero:
            monitor.save(self.folder / runs.BUNDLE)
        fitted, not_applicable = [], {}
        for detector in (Variance(), MSP(), *self.detectors):
            try:
                fitted.append(detector.fit(reference))
            except NotApplicableError as reason:
                not_applicable[detector.name] = str(reason)
        self.table = ScoreTable(monitor, [*fitted, monitor.detector])
        self.facts |= {
            "not_applicable": not_applicable,
            "rates": asdict(self.rates),
            "thresholds": asdict(monitor.thresholds),
            "drift_limits": monitor.drift_test.limits.tolist(),
            "references": len(reference.train),
            "coreset": len(reference.coreset),
        }

    def on_test_batch_end(
        self, trainer: pl.Trainer, module: pl.LightningModule, outputs: Any, batch: Batch, index: int, loader: int = 0
    ) -> None:
        self.table.add(batch, self.probe(outputs))

    def on_test_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        others = [trainer.strategy.broadcast(self.table.batches, rank) for rank in range(1, trainer.world_size)]
        if trainer.is_global_zero:
            for batches in others:
                self.table.batches |= batches
            self._write()

    def _write(self) -> None:
        tested = [source for source in self.sets if source.kind != "calibration"]
        scores = self.table.frame(tested)
        calibration = self.table.frame([source for source in self.sets if source.kind == "calibration"])
        for name, frame in ((runs.SCORES, scores), (runs.CALIBRATION, calibration)):
            with atomic(self.folder / name) as path:
                frame.to_parquet(path, index=False)
        save_arrays(self.folder / runs.GALLERY, gallery(tested, scores, self.splits.form))
        self.facts["detectors"] = list(self.table.detector_columns)
        self.facts["sets"] = [
            {name: getattr(source, name) for name in ("name", "kind", "shift", "level")}
            | source.examples.facts()
            | {"columns": list(self.table.further_columns(source))}
            for source in self.sets
        ]
