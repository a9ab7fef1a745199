"""Chooses among the possible formats of a batch by trying the model on them."""

from typing import Any, NamedTuple

import torch
from torch import nn

from misgiving.errors import DataError
from misgiving.features.finding_logits import Candidate, Example, find_logits
from misgiving.inputs.batch_format import LABEL_KEYS, BatchFormat, check_rows
from misgiving.inputs.possible_formats import possible_formats
from misgiving.monitor.classes import check_labels, class_numbers
from misgiving.monitor.loaders import Loader, spread
from misgiving.utils.batches import count_of, take

_CONVINCING, _CLEARLY_BETTER = 0.9, 0.25  # accuracies, for choosing among readings of a batch
_MORE_EVIDENCE, _STANDARD_ERRORS = 16, 2  # times the usual preview; of the gap between two accuracies


class _Reading(NamedTuple):
    format: BatchFormat
    examples: list[Example]
    logits: Candidate


def _example(batch: Any, batch_format: BatchFormat, classes: list[str] | None, data_names: list[str] | None) -> Example:
    given, labels, _ = batch_format.split(batch)
    inputs = check_rows(batch_format.inputs(given))
    rows = spread(count_of(inputs))
    return Example(take(inputs, rows), class_numbers(labels, count_of(inputs), classes, data_names)[rows])


def _swap_roles(one: BatchFormat, other: BatchFormat) -> bool:
    return one.labels_at in other.inputs_at and other.labels_at in one.inputs_at


def _better_of(rivals: list[_Reading]) -> _Reading:
    """Of two readings that differ in which column of small numbers holds the labels, and which is an input."""
    worse, better = sorted(rivals, key=lambda reading: reading.logits.agreement)
    if better.logits.agreement - worse.logits.agreement < _STANDARD_ERRORS / (2 * len(better.logits.values)) ** 0.5:
        raise DataError(
            f"Item {rivals[0].format.labels_at} or item {rivals[1].format.labels_at} of a batch could be the labels, "
            "and the model fits both alike. Give batches as ((first_input, second_input), labels), or as dicts."
        )
    return better


def best_reading(model: nn.Module, train: Loader, classes: list[str] | None, output: str | int | None) -> _Reading:
    """The first way to read the batches that the model takes, unless another fits the labels clearly better."""

    def read(batch_format: BatchFormat, batches: list[Any]) -> _Reading:
        examples = [_example(batch, batch_format, classes, train.class_names) for batch in batches]
        logits = find_logits(model, examples, batch_format.passed == "unpacked", output)
        check_labels(torch.cat([y for _, y in examples if y is not None]), logits.classes)
        return _Reading(batch_format, examples, logits)

    preview, best, errors = train.preview(), None, []
    for batch_format in possible_formats(preview[0], model):
        if best is not None and batch_format.labels_at == best.format.labels_at:
            continue
        is_rival = best is not None and _swap_roles(best.format, batch_format)
        if best is not None and best.logits.agreement >= _CONVINCING and not is_rival:
            continue
        try:
            reading = read(batch_format, preview)
        except DataError as error:
            errors.append(error)
            continue
        if best is not None and is_rival:
            more = train.preview(_MORE_EVIDENCE)
            winner = _better_of([read(best.format, more), read(batch_format, more)])
            best = reading if winner.format == batch_format else best
        elif best is None or reading.logits.agreement > best.logits.agreement + _CLEARLY_BETTER:
            best = reading
    if best is None:
        keys = ", ".join(LABEL_KEYS)
        raise (
            errors[0]
            if errors
            else DataError(
                f"The training data must have labels: (inputs, labels), or dicts with one of the keys {keys}. "
                "Labels are class numbers, names or one-hot rows."
            )
        )
    return best
