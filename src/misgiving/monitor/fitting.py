"""Passes training and held-out data through a model, to give detectors their reference."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from misgiving.console import progress
from misgiving.detectors import Reference
from misgiving.errors import ConfigError, DataError
from misgiving.monitor.guard import RangeGuard, peaks
from misgiving.monitor.loaders import LoaderBatch, batches
from misgiving.monitor.sampling import check_labels, draw_sample
from misgiving.monitor.stress import StressSample
from misgiving.outputs import Outputs
from misgiving.preprocessing import inputs_at_once
from misgiving.probe import Probe


def run_model(probe: Probe | None, inputs: Tensor | Outputs) -> Outputs:
    if isinstance(inputs, Outputs):
        return inputs
    if probe is None:
        raise ConfigError("This monitor has no model: give it Outputs.of(embeddings, logits), or load it with model=.")
    return Outputs.join(
        [replace(probe(piece), inputs=None) for piece in inputs.split(inputs_at_once(inputs.shape[1:]))]
    )


class _InputSurvey:
    """Notes the shape and the magnitudes of the training inputs as they go by."""

    def __init__(self, probe: Probe | None) -> None:
        self.probe = probe
        self.guard: RangeGuard | None = None

    def watch(self, source: Iterable[LoaderBatch]) -> Iterator[LoaderBatch]:
        for batch in source:
            if isinstance(batch.inputs, Tensor) and len(batch.inputs):
                self._note(batch.inputs)
            yield batch

    def _note(self, x: Tensor) -> None:
        low, high = (float(value) for value in peaks(x).aminmax())
        if not high < torch.inf:
            raise DataError("The training data holds NaN or infinity.")
        if self.guard is not None:
            low, high = min(low, self.guard.smallest_peak), max(high, self.guard.largest_peak)
        elif self.probe is not None:
            self.probe.look_at(x)
        self.guard = RangeGuard(list(x.shape[1:]), x.is_floating_point(), low, high)


def gather_reference(
    probe: Probe | None, train: Iterable[Any], val: Iterable[Any], references: int, coreset: float | None
) -> tuple[Reference, RangeGuard | None]:
    def run(inputs: Tensor | Outputs) -> Outputs:
        outputs = run_model(probe, inputs)
        if not outputs.finite().all():
            raise DataError("Logits or features of the training or held-out data hold NaN or infinity.")
        return outputs

    if train is val:
        raise DataError("The held-out data is the training data. Thresholds need data that the model has not seen.")
    survey = _InputSurvey(probe)
    sample, seen = draw_sample(survey.watch(progress(batches(train), "Sampling the training set")), run, references)
    held_out, stress = [], StressSample()
    for batch in progress(batches(val), "Held-out data"):
        held_out.append((run(batch.inputs), batch.labels))
        if isinstance(batch.inputs, Tensor) and batch.labels is not None:
            stress.add(batch.inputs, batch.labels)
    if not held_out:
        raise DataError("The held-out data is empty.")
    labelled = [labels for _, labels in held_out if labels is not None]
    val_labels = torch.cat(labelled) if len(labelled) == len(held_out) else None
    if val_labels is not None:
        check_labels(val_labels, sample.outputs.logits.shape[1])
    val_outputs = Outputs.join([outputs for outputs, _ in held_out])
    rows = sample.coreset(coreset, seen)
    stressed = None
    if probe is not None and probe.tapped and (spoilt := stress.spoilt()):
        stressed = Outputs.join([run(x) for x, _ in spoilt]), torch.cat([labels for _, labels in spoilt])
    reference = Reference(sample.outputs, sample.labels, sample.ids, rows, val_outputs, val_labels, probe, stressed)
    return reference, survey.guard
