"""Builds the score table, batch by batch."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch.nn.functional as F
from torch import Tensor

from misgiving.data.batches import slices
from misgiving.data.labels import class_numbers
from misgiving.decisions.assessment import SCORES, class_array
from misgiving.detectors import Detector, Temperature
from misgiving.errors import TrainingError
from misgiving.experiment.ablation import Ablation
from misgiving.features.kept import KeptRows
from misgiving.features.outputs import Outputs
from misgiving.metrics.thresholds import STATISTICAL_DETECTORS
from misgiving.monitor import Monitor
from misgiving.shifts.base import Batch, EvaluationSet

OWN_COLUMNS = {"set", "id", "label", "prediction", "verdict", "cause", "set_size", "covered", "snr", "row"}
_UNUSABLE = "(unusable)"


def _proper_scores(name: str, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
    log_p = logits.log_softmax(1)
    brier = (log_p.exp() - F.one_hot(labels, log_p.shape[1])).square().sum(1)
    return {f"nll_{name}": F.nll_loss(log_p, labels, reduction="none"), f"brier_{name}": brier}


def _snr(batch: Batch, perturbed: Tensor) -> Tensor:
    signal, noise = (x.flatten(1).square().sum(1) for x in (batch.kind.without_offset(batch.x), perturbed - batch.x))
    return 10 * (signal / noise).log10().cpu()


@dataclass
class ScoreTable:
    """Keeps scores only, never features. `batches` are keyed by their set and their first row in it."""

    monitor: Monitor
    detectors: list[Detector]
    ablation: Ablation | None
    kept: dict[str, KeptRows]
    detector_columns: dict[str, None] = field(default_factory=dict)
    batches: dict[tuple[str, int], dict[str, np.ndarray]] = field(default_factory=dict)

    def add(self, batch: Batch, outputs: Outputs) -> None:
        source = batch.source
        if not outputs.finite().all():
            raise TrainingError(f"The model's outputs on {source.name} hold NaN or infinity.")
        only_for_threshold = source.role == "calibration" and source.perturb is not None
        columns, sets = dict[str, Tensor](), dict[str, Tensor]()
        for detector in self.detectors:
            if not only_for_threshold or detector.name in STATISTICAL_DETECTORS:
                columns |= self._scores_of(detector, outputs)
        if not only_for_threshold:
            scores = self.monitor.scorer(outputs)
            columns |= {name: scores[name] for name in SCORES}
            sets = self._prediction_sets(scores["probabilities"], batch.y)
            columns |= self.ablation.columns(scores["cues"]) if self.ablation else {}
        self.detector_columns |= dict.fromkeys(columns)
        if batch.y is not None and not only_for_threshold:
            columns |= _proper_scores("msp", outputs.logits.double(), batch.y)
            for scaled in (detector for detector in self.detectors if isinstance(detector, Temperature)):
                columns |= _proper_scores(scaled.name, outputs.logits.double() / scaled.temperature, batch.y)
        if source.perturb is not None and isinstance(outputs.inputs, Tensor):
            columns["snr"] = _snr(batch, outputs.inputs)
        columns = {"prediction": outputs.prediction, **columns, **sets}
        arrays = {name: values.numpy().copy() for name, values in columns.items()}
        assert isinstance(outputs.inputs, Tensor)
        arrays[_UNUSABLE] = np.isin(np.arange(len(outputs)), list(batch.kind.problems(outputs.inputs)))
        self.batches[source.name, batch.start] = arrays

    def _prediction_sets(self, probabilities: Tensor, labels: Tensor | None) -> dict[str, Tensor]:
        sets = probabilities >= (self.monitor.calibration.from_labels.least_probability or 0)
        covered = {} if labels is None else {"covered": sets[range(len(labels)), labels].double()}
        return {"set_size": sets.sum(1), **covered}

    def _scores_of(self, detector: Detector, outputs: Outputs) -> dict[str, Tensor]:
        if detector.name not in self.kept or not isinstance(outputs.inputs, Tensor):
            return detector.columns(outputs)
        return self.kept[detector.name].of(outputs.inputs, lambda rows: detector.columns(outputs[rows]))

    def further_columns(self, source: EvaluationSet) -> dict[str, np.ndarray]:
        """The data's own columns, renamed where they would collide with ours."""
        if source.perturb is not None:
            return {}
        taken = OWN_COLUMNS | set(self.batches[source.name, 0])
        return {f"data_{name}" if name in taken else name: values for name, values in source.examples.columns.items()}

    def frame(self, sources: list[EvaluationSet]) -> pd.DataFrame:
        frames = [self._frame(source) for source in sources]
        frames = [frame.astype(dict.fromkeys(frame.select_dtypes("integer").columns, "Int64")) for frame in frames]
        table = pd.concat(frames, ignore_index=True)
        # Two sets may use one column name for different kinds of value.
        return table.astype({name: "string" for name in table if table[name].dtype == object})

    def _frame(self, source: EvaluationSet) -> pd.DataFrame:
        batches = [self.batches[source.name, rows.start] for rows in slices(source.examples)]
        names = class_array(self.monitor.classes)
        columns = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
        columns["prediction"] = names[predicted := columns["prediction"]]
        unusable = columns.pop(_UNUSABLE)
        if "risk" in columns:  # the bundle's guard has its say here too
            novelty, thresholds = np.where(unusable, np.nan, columns["novelty"]), self.monitor.thresholds
            columns["verdict"] = thresholds.verdicts(columns["risk"], novelty, predicted)
            columns["cause"] = thresholds.causes(columns["verdict"], novelty, columns["appearance"])
        if source.role == "novel":
            label = pd.array([None] * len(source.examples), "Int64" if names.dtype.kind == "i" else "string")
        else:
            label = names[class_numbers(source.examples.labels, self.monitor.classes)]
        further = self.further_columns(source) if source.perturb is None else source.examples.columns
        return pd.DataFrame({"set": source.name, "id": source.examples.ids, "label": label, **columns, **further})
