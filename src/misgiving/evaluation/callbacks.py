"""Lightning callbacks that turn a test loop into a run folder."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytorch_lightning as pl
from omegaconf import OmegaConf

from misgiving import runs
from misgiving.console import say
from misgiving.data.batches import OrderedBatches
from misgiving.data.splits import Splits
from misgiving.detectors import MSP, Detector, Variance
from misgiving.errors import NotApplicableError
from misgiving.evaluation.gallery import gallery
from misgiving.evaluation.metrics import Measurement
from misgiving.evaluation.table import ScoreTable
from misgiving.files import atomic
from misgiving.models import Method
from misgiving.monitor import Monitor
from misgiving.monitor.fitting import gather_reference
from misgiving.monitor.guard import PixelGuard
from misgiving.monitor.thresholds import Rates
from misgiving.preprocessing import inputs_at_once
from misgiving.probe import Probe
from misgiving.shifts.base import Batch, EvaluationSet
from misgiving.spreadsheet import as_text_cell


@dataclass
class EvaluationBatches:
    """All sets as one test loader. Each batch knows its set."""

    sets: list[EvaluationSet]
    classes: list[str]

    def __len__(self) -> int:
        return sum(-(-len(s.examples) // inputs_at_once(s.examples.images.shape[1:])) for s in self.sets)

    def __iter__(self) -> Iterator[Batch]:
        return (batch for source in self.sets for batch in source.batches(self.classes))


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
        train, val = (OrderedBatches(examples, splits.classes) for examples in (splits.train, splits.val))
        reference, _ = gather_reference(self.probe, train, val, settings["references"], settings["coreset"])
        monitor = Monitor.from_reference(
            reference,
            splits.classes,
            self.rates,
            PixelGuard(list(splits.shape)),
            module.blueprint,
            settings["ablation"],
        )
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
        tested = [source for source in self.sets if source.kind != "calibration"]
        scores = self.table.frame(tested)
        calibration = self.table.frame([source for source in self.sets if source.kind == "calibration"])
        for name, frame in ((runs.SCORES, scores), (runs.CALIBRATION, calibration)):
            with atomic(self.folder / name) as path:
                frame.to_parquet(path, index=False)
        _save_arrays(self.folder / runs.GALLERY, gallery(tested, scores))
        self.facts["detectors"] = list(self.table.detector_columns)
        self.facts["sets"] = [
            {name: getattr(source, name) for name in ("name", "kind", "shift", "level")}
            | {
                "origin": source.examples.origin,
                "fingerprint": source.examples.fingerprint,
                "count": len(source.examples),
            }
            | {"columns": list(self.table.further_columns(source))}
            for source in self.sets
        ]


@dataclass(eq=False, repr=False)
class Measuring(pl.Callback):
    """Reads the score tables that `Scoring` wrote, and writes metrics.csv and, last, run.json."""

    folder: Path
    facts: dict[str, Any]

    def on_test_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        say("Computing metrics")
        scores, calibration = (pd.read_parquet(self.folder / name) for name in (runs.SCORES, runs.CALIBRATION))
        measurement = Measurement(scores, calibration, self.facts)
        metrics = measurement.measure()
        with atomic(self.folder / runs.METRICS) as path:
            metrics.assign(set=metrics["set"].map(as_text_cell)).to_csv(path, index=False)
        _save_arrays(self.folder / runs.STREAMS, measurement.stream_arrays)
        with atomic(self.folder / runs.CONFIG) as path:
            OmegaConf.save(self.facts["config"], path)
        with atomic(self.folder / runs.FACTS) as path:
            path.write_text(json.dumps({"format": runs.FORMAT, **self.facts}, indent=1))


def _save_arrays(target: Path, arrays: dict[str, Any]) -> None:
    with atomic(target) as path:
        np.savez_compressed(path, **arrays)
