"""Passes training and validation data through a model, to give detectors and cues their reference."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from misgiving.errors import DataError
from misgiving.features.class_scores import ClassScores
from misgiving.features.extractor import Extractor
from misgiving.features.outputs import Outputs
from misgiving.features.reference import Reference
from misgiving.inputs import InputKind
from misgiving.monitor.classes import check_labels
from misgiving.monitor.sampling import LabelledBatch, Reservoir, draw_sample
from misgiving.utils.batches import Inputs, columns_of, map_columns
from misgiving.utils.console import progress


@dataclass(frozen=True)
class Findings:
    """`scores` say how to read `Outputs` that were computed elsewhere."""

    reference: Reference
    training_inputs: int
    classes: list[str]
    notes: list[str]
    scores: ClassScores | None = None


def _in_place_of(inputs: Inputs, column: Tensor) -> Inputs:
    return map_columns(lambda _: column, inputs)


def gather_reference(
    extractor: Extractor | None,
    kind: InputKind | None,
    train: Iterable[LabelledBatch],
    val: Iterable[LabelledBatch],
    references: int = 5000,
    coreset: float | None = None,
) -> tuple[Reference, int]:
    """Also returns the number of training inputs. Without an `extractor`, the batches hold `Outputs`."""

    def run(inputs: Inputs | Outputs) -> Outputs:
        outputs = inputs if isinstance(inputs, Outputs) or extractor is None else extractor(inputs)
        assert isinstance(outputs, Outputs)
        if not outputs.finite().all():
            raise DataError("Logits or features of the training or validation data hold NaN or infinity.")
        # One of the draws is enough to show that there are any.
        return replace(outputs, inputs=None, draws=None if outputs.draws is None else outputs.draws[:, :1])

    sample, seen = draw_sample(train, run, references)
    val_outputs, val_labels, val_ids = [], [], list[str]()
    reservoir, last = Reservoir(), None
    for batch in val:
        val_outputs.append(run(batch.inputs))
        val_labels.append(batch.labels)
        val_ids += batch.ids
        if batch.labels is not None and not isinstance(batch.inputs, Outputs) and sample.outputs.textures:
            (first, *others), last = columns_of(batch.inputs).values(), batch.inputs
            if isinstance(first, Tensor) and not others:
                reservoir.add(first, torch.arange(len(val_ids) - len(first), len(val_ids)))
    if not val_outputs:
        raise DataError("The validation data is empty.")
    labels = (
        None if any(labels is None for labels in val_labels) else torch.cat([y for y in val_labels if y is not None])
    )
    if labels is not None:
        check_labels(labels, sample.outputs.logits.shape[1])
    stressed = None
    if kind is not None and last is not None and reservoir.kept:
        x, origins = reservoir.stacked()
        if versions := kind.stress(x, reservoir.generator):
            harder = [run(_in_place_of(last, version)) for version in progress(versions, "Stressing the model")]
            stressed = Outputs.join(harder), origins.repeat(len(versions))
    rows = sample.coreset(coreset, seen)
    return Reference(
        sample.outputs,
        sample.labels,
        sample.ids,
        rows,
        Outputs.join(val_outputs),
        val_ids,
        labels,
        extractor,
        kind,
        stressed,
    ), seen
