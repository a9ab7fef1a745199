"""Makes sense of a user's model and loaders, and gathers the reference from them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from misgiving.errors import ConfigError, DataError, ModelError
from misgiving.features.class_scores import ClassScores
from misgiving.features.extractor import Extractor
from misgiving.features.inspection import inspect_model
from misgiving.features.outputs import Outputs
from misgiving.features.reference import Reference
from misgiving.inputs import CustomInputs
from misgiving.inputs.batch_format import BatchFormat, check_rows
from misgiving.monitor.batch_reading import best_reading
from misgiving.monitor.classes import Classes, class_numbers, declared_by, listed
from misgiving.monitor.data_checks import SharedInputs, refuse_augmentation, refuse_misnumbered, refuse_other_classes
from misgiving.monitor.fitting import Findings, gather_reference
from misgiving.monitor.loaders import Loader
from misgiving.monitor.sampling import LabelledBatch
from misgiving.nn.replica import replicate, unwrapped
from misgiving.utils.batches import Inputs, count_of

_WITHOUT_FORWARD = ("torch.nn.modules.module", "pytorch_lightning.core", "lightning.pytorch.core")
_TRAIN, _VAL = "training data", "validation data"


def checked_module(model: Any) -> nn.Module:
    if isinstance(model, torch.export.ExportedProgram):
        return model.module()
    if not isinstance(model, nn.Module):
        part = next((name for name in ("model", "module_") if isinstance(getattr(model, name, None), nn.Module)), None)
        remedy = (
            f"Give its attribute .{part}, with loaders that yield what that takes."
            if part
            else "For a classifier of another library, give its features and its probabilities to Monitor.from_outputs."
        )
        raise ModelError(f"The model must be a torch.nn.Module, but it is a {type(model).__name__}. {remedy}")
    inner = unwrapped(model)
    if str(getattr(inner.forward, "__module__", "")).startswith(_WITHOUT_FORWARD):
        parts = ", ".join(f".{name}" for name, _ in inner.named_children())
        raise ModelError(
            f"{type(inner).__name__} has no forward method. Add one, or give the part that classifies: {parts}."
        )
    return model


def labelled_batches(loader: Loader, batch_format: BatchFormat, classes: list[str] | None) -> Iterator[LabelledBatch]:
    start, data_names = 0, loader.class_names
    for batch in loader:
        given, labels, ids = batch_format.split(batch.content)
        inputs = given if isinstance(given, Outputs) else check_rows(batch_format.inputs(given))
        if count := len(inputs) if isinstance(inputs, Outputs) else count_of(inputs):
            numbers = None if labels is None else class_numbers(labels, count, classes, data_names)
            yield LabelledBatch(inputs, numbers, loader.ids(batch, ids, start, count))
        start += count


def class_names_for(model: nn.Module, train: Loader, stated: Classes | None) -> list[str] | None:
    """The user's, else the model's own, else the data's."""
    if stated is not None:
        return listed(stated)
    names = declared_by(model)
    if train.class_names and not set(train.class_names) <= set(names or []):
        return train.class_names if names is None or len(names) == len(train.class_names) else names
    return names


def _named(classes: list[str] | None, count: int, stated: bool) -> list[str]:
    if stated and classes is not None and len(classes) != count:
        raise ConfigError(f"There are {len(classes)} class names for the model's {count} classes.")
    return classes if classes is not None and len(classes) == count else [str(number) for number in range(count)]


def _check_numbering(reference: Reference, classes: list[str]) -> None:
    refuse_other_classes(reference.labels, reference.train.prediction, len(classes))
    refuse_misnumbered(reference.labels, reference.train.prediction, classes, _TRAIN)
    if reference.val_labels is not None:
        refuse_misnumbered(reference.val_labels, reference.val.prediction, classes, _VAL)


def study_model(
    model: nn.Module,
    train_data: Any,
    val_data: Any,
    classes: Classes | None,
    layers: Any,
    output: str | int | None,
    references: int,
    coreset: float | None,
    witness_for: Callable[[list[Inputs]], nn.Module] | None,
) -> Findings:
    replica, train = replicate(model), Loader(train_data, _TRAIN)
    names = class_names_for(replica, train, classes)
    batch_format, examples, logits = best_reading(replica, train, names, output)
    class_names = _named(names, logits.classes, stated=classes is not None)
    kind = CustomInputs.like(examples[0].inputs, batch_format)
    val = Loader(val_data, _VAL, kind.is_single)
    model_map, notes = inspect_model(replica, logits, examples, layers, batch_format.passed == "unpacked")
    shared = SharedInputs(train, val, model_map.padding)
    refuse_augmentation(val, batch_format)

    def measured(batches: Iterator[LabelledBatch]) -> Iterator[LabelledBatch]:
        nonlocal kind
        for batch in batches:
            assert not isinstance(batch.inputs, Outputs)
            kind = kind.widened_by(batch.inputs)
            yield batch

    training = shared.remembered(measured(labelled_batches(train, batch_format, names)))
    validation = shared.unseen(labelled_batches(val, batch_format, names))
    extractor = Extractor(model, model_map, witness_for([x for x, _ in examples]) if witness_for else None)
    reference, seen = gather_reference(extractor, kind, training, validation, references, coreset)
    _check_numbering(reference, class_names)
    return Findings(replace(reference, kind=kind), seen, class_names, notes + shared.notes)


def study_outputs(
    train_data: Any, val_data: Any, classes: Classes | None, references: int, coreset: float | None
) -> Findings:
    loaders, names = (Loader(train_data, _TRAIN), Loader(val_data, _VAL)), None if classes is None else listed(classes)
    train, val = (list(labelled_batches(loader, BatchFormat(), names)) for loader in loaders)
    given = [batch.inputs for batch in train + val if isinstance(batch.inputs, Outputs)]
    if (
        len(given) < len(train + val)
        or len({(*outputs.widths.items(), outputs.logits.shape[1]) for outputs in given}) != 1
    ):
        raise DataError("Without a model, both sets must be Outputs.of(embeddings, logits), of the same widths.")
    scores = ClassScores.of_all(torch.cat([outputs.class_scores for outputs in given]))
    train, val = (
        [replace(batch, inputs=batch.inputs.read_as(scores)) for batch in batches if isinstance(batch.inputs, Outputs)]
        for batches in (train, val)
    )
    shared = SharedInputs(*loaders, None)
    reference, seen = gather_reference(None, None, shared.remembered(train), shared.unseen(val), references, coreset)
    class_names = _named(names, reference.val.logits.shape[1], stated=True)
    _check_numbering(reference, class_names)
    return Findings(reference, seen, class_names, shared.notes, scores)
