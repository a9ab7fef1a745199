"""`misgiving.laplace`: reads a user's model and loaders as `Monitor.fit` does, and fits a posterior."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from misgiving.errors import DataError
from misgiving.features.model_map import ModelMap
from misgiving.features.posterior import Labelled, Layers, PosteriorFitting, cases_for_prior
from misgiving.inputs import CustomInputs
from misgiving.inputs.batch_format import BatchFormat
from misgiving.monitor.batch_reading import best_reading
from misgiving.monitor.classes import Classes
from misgiving.monitor.loaders import Loader
from misgiving.monitor.own_model import checked_module, class_names_for, labelled_batches
from misgiving.nn.conversion import refuse_bayesian
from misgiving.nn.laplace import Laplace
from misgiving.utils.batches import count_of


def laplace(
    model: nn.Module,
    train_loader: Any,
    val_loader: Any = None,
    *,
    layers: Layers = "auto",
    prior_precision: float | None = None,
    exact: bool = False,
    output: str | int | None = None,
    classes: Classes | None = None,
) -> nn.Module:
    """A copy of `model` with a Kronecker-factored Laplace posterior. It returns `Moments` in place of logits.

    Args:
        model: A trained, differentiable classifier, which is left as it is.
        train_loader: Its training data with labels: a loader, a data set or a list of batches.
        val_loader: Labelled data that it was not trained on, to choose the prior. Without any, the prior is the one
            under which the training data is likeliest.
        layers: "all", "last", how many of the last ones, or names of modules. "auto" takes all if their factors
            fit into 128 MB, and else the last.
        prior_precision: That of every weight, in place of a chosen prior.
        exact: Use every training input, with one backward pass for each class. By default a large set is sampled.
        output: As for `Monitor.fit`.
        classes: As for `Monitor.fit`.

    Example:
        >>> bayesian = laplace(model, train_set, val_set)
        >>> monitor = Monitor.fit(bayesian, train_set, val_set)
    """
    refuse_bayesian(checked_module(model))
    with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
        bayesian, train = Laplace(model).eval(), Loader(train_loader, "training data")
        names = class_names_for(bayesian.plain_network, train, classes)
        batch_format, examples, logits = best_reading(bayesian.plain_network, train, names, output)
        model_map = ModelMap(logits.name, logits.scores, (), unpack=batch_format.passed == "unpacked")
        fitting, cases = PosteriorFitting(bayesian, model_map, examples[0].inputs, layers), list[Labelled]()
        if val_loader is not None and prior_precision is None:
            kind = CustomInputs.like(examples[0].inputs, batch_format)
            val = labelled_batches(Loader(val_loader, "validation data", kind.is_single), batch_format, names)
            cases = cases_for_prior(map(_with_labels, val), kind.stress)
        batches: Any = (batch.inputs for batch in labelled_batches(train, batch_format, names))
        fitting.fit(batches, _size_of(train, batch_format), cases, prior_precision, exact)
    return bayesian


def _size_of(data: Loader, batch_format: BatchFormat) -> int | None:
    """Where it is known without reading a stream."""
    if data.rows is not None:
        return len(data.rows)
    if not isinstance(data.data, Sequence):
        return None
    return sum(count_of(batch_format.inputs(batch_format.split(batch)[0])) for batch in data.data)


def _with_labels(batch: Any) -> Labelled:
    if batch.labels is None:
        raise DataError("The validation data needs labels to choose a prior. Leave it out to do without.")
    return batch.inputs, batch.labels
