"""Gathers the scores of clean data, and sets a monitor's calibration from them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from misgiving.decisions.assessment import SCORES, Assessment
from misgiving.decisions.calibration import Calibration, FromLabels
from misgiving.decisions.thresholds import CleanScores, Rates
from misgiving.errors import DataError
from misgiving.features.outputs import WITNESS
from misgiving.features.reference import Reference
from misgiving.monitor.scorer import Scorer
from misgiving.utils.console import listing

_MOST_UNUSABLE = 0.2  # of the data to calibrate on
_NAMED = 5
_TEACHING_SHARE = 0.25
_SAME_SCORES = 3e-4  # relative, as rounding leaves them


class Assessed(NamedTuple):
    """A batch of clean inputs. `labels` are class numbers."""

    ids: Sequence[str]
    result: Assessment
    labels: np.ndarray | None = None


def saving_labels_for(rates: Rates, reference: Reference) -> Reference:
    """Labels that prove a bound must not order risk. Only a witness cannot be weighed without any."""
    if rates.max_error is None:
        return reference
    count = round(_TEACHING_SHARE * len(reference.val)) * (WITNESS in reference.train.features)
    return replace(
        reference, teaching=torch.from_numpy(np.random.default_rng(0).permutation(len(reference.val))[:count])
    )


def _labelled(clean: CleanScores, probabilities: np.ndarray, labels: np.ndarray | None) -> CleanScores:
    if labels is None:
        return clean
    return replace(clean, wrong=clean.predicted != labels, true_class=probabilities[np.arange(len(labels)), labels])


def _marks(clean: CleanScores) -> np.ndarray:
    """By these an input is known again."""
    return np.log(np.column_stack([clean.risk, clean.novelty]).clip(1e-300))


def _calibrated(
    clean: CleanScores, ids: Sequence[str], classes: int, rates: Rates, earlier: FromLabels
) -> tuple[Calibration, list[str]]:
    """With a note that names any stray inputs."""
    calibration, left_out = Calibration.of(clean, classes, rates, earlier)
    names = listing([ids[row] for row in left_out], _NAMED)
    return calibration, [f"Left out of the thresholds, as far more novel than all the rest: {names}."] * bool(names)


def on_validation(scorer: Scorer, reference: Reference, rates: Rates) -> tuple[Calibration, list[str], np.ndarray]:
    """Also returns the marks of the inputs whose labels have fitted risk."""
    scores = {name: values.numpy() for name, values in scorer(reference.val_with_likeness).items()}
    clean = CleanScores(*(scores[name] for name in (*SCORES, "prediction", "sketch", "doubt")))
    labels, taught = reference.val_labels, reference.taught.numpy()
    clean = replace(
        _labelled(clean, scores["probabilities"], None if labels is None else labels.numpy()), fresh=~taught
    )
    calibration, notes = _calibrated(clean, reference.val_ids, scores["probabilities"].shape[1], rates, FromLabels())
    return calibration, notes, _marks(clean)[taught]


def on_assessed(
    batches: Iterable[Assessed], classes: int, rates: Rates, earlier: FromLabels, taught: np.ndarray, held: float
) -> tuple[Calibration, list[str]]:
    """`held` is the share of the training data that the monitor can recognise."""
    trained_on = list[str]()
    ids, unusable, parts = list[str](), list[str](), list[CleanScores]()
    for names, result, labels in batches:
        usable = ~np.isnan(result.novelty)
        unusable += [f"{names[row]} ({result.reason[row]})" for row in (~usable).nonzero()[0].tolist()]
        if held and result.is_reference is not None:
            trained_on += [names[row] for row in result.is_reference.nonzero()[0].tolist()]
            usable &= ~result.is_reference
        ids += [names[row] for row in usable.nonzero()[0].tolist()]
        clean = CleanScores(*(getattr(result, name) for name in (*SCORES, "predicted", "sketch", "doubt")))
        parts.append(_labelled(clean, result.probabilities, labels)[usable])
    if len(trained_on) > max(_NAMED, _MOST_UNUSABLE * held * (len(ids) + len(trained_on))):
        raise DataError(
            f"Cannot calibrate: {len(trained_on):,} inputs are training examples, such as {trained_on[0]}. The model "
            "does too well on those, so give inputs that it was not trained on."
        )
    if len(unusable) > _MOST_UNUSABLE * (len(ids) + len(unusable)):
        raise DataError(f"Cannot calibrate: {len(unusable):,} inputs cannot be used, such as {unusable[0]}.")
    rates.check_enough(len(ids))
    clean, notes = CleanScores.join(parts), []
    if trained_on:
        notes.append(f"Left out of the thresholds as training examples: {listing(trained_on, _NAMED)}.")
    if unusable:
        notes.append(f"Left out of the thresholds as unusable: {listing(unusable, _NAMED)}.")
    if rates.max_error is not None:
        fresh = _unlike(_marks(clean), taught)
        clean = replace(clean, fresh=fresh)
        if reused := int((~fresh).sum()):
            notes.append(f"{reused:,} inputs do not count towards max_error, since their labels have fitted risk.")
    calibration, strays = _calibrated(clean, ids, classes, rates, earlier)
    return calibration, notes + strays


def _unlike(marks: np.ndarray, known: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree  # slow to import, and scoring does not need it

    return KDTree(known).query(marks)[0] > _SAME_SCORES if len(known) else np.ones(len(marks), bool)
