"""Training, validation and test sets, with one seeded split that no run's seed changes."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from misgiving.data.chunks import UNSPLIT, Part
from misgiving.data.examples import Examples, collect
from misgiving.data.groups import carve, named_groups
from misgiving.data.labels import classes_of, match_classes
from misgiving.data.settings import DataSettings
from misgiving.errors import ConfigError, DataError
from misgiving.utils.console import listing

if TYPE_CHECKING:
    from misgiving.inputs import InputKind

_MOST_VALIDATION = 5000


@dataclass(frozen=True)
class Splits:
    """`classes` are the model's; `held_out` has the test inputs of those in `all_classes` that it never sees.

    `label_names` are what the training data's integer labels stand for.
    """

    kind: "InputKind"
    train: Examples
    val: Examples
    test: Examples
    held_out: Examples
    classes: list[str]
    all_classes: list[str]
    label_names: list[str] | None
    description: str
    notes: list[str]

    def known(self, examples: Examples) -> Examples:
        """A labelled set without its held-out classes."""
        examples = replace(examples, labels=match_classes(examples.labels, self.all_classes, examples.origin))
        return examples[np.isin(examples.labels, self.classes)]


def _account(sets: dict[str, Examples], classes: list[str], settings: DataSettings) -> tuple[str, list[str]]:
    """A sentence on the splits, and what a reader of the results should know about them."""
    sizes, notes, trained_on = [], [], set[str]()
    for (split, examples), verb in zip(sets.items(), ("train", "validate", "test"), strict=True):
        has_column = settings.group is None or settings.group.casefold() in map(str.casefold, examples.columns)
        title, names = named_groups(examples, settings) if has_column else ("", np.zeros(0, str))
        groups = set(names.tolist()) - {""}
        source = f" from {len(groups)} {title}{'s' * (len(groups) > 1)}" if groups else ""
        sizes.append(f"{len(examples):,}{source} to {verb}")
        if missing := sorted(set(classes) - set(examples.labels.tolist())):
            notes.append(
                f"The {split} set has no inputs of these classes, so it says nothing of them: {listing(missing)}."
            )
        if shared := sorted(groups & trained_on):
            notes.append(f"The {split} set that came with the data shares {title}s with training: {listing(shared)}.")
        trained_on = groups if split == "training" else trained_on
    return f"{len(classes):,} classes of {sets['training'].kind}: {', '.join(sizes)}.", notes


def _refuse_labelled(extra: Part) -> None:
    """Beside named splits, a loose picture is a stray file; a labelled one would be data left out in silence."""
    for chunk in extra.chunks():
        if chunk.labels is not None and len(labelled := np.flatnonzero(chunk.labels.astype(str) != "")):
            raise DataError(
                f"{extra.origin}: {chunk.ids[labelled[0]]} lies in no split. Beside train, name them val and test."
            )


def _check_labelled(train: Examples) -> None:
    if (train.labels == "").any():
        table = ", or a table of intervals (file, start, end, label)" if train.kind.windowed else ""
        raise DataError(
            f"{train.origin}: input {train.ids[train.labels == ''][0]} has no label. Training needs class folders, "
            f"a label column or an array y{table}."
        )


def _held_out(settings: DataSettings, classes: list[str]) -> list[str]:
    wanted, known = settings.held_out, settings.known and {name.casefold() for name in settings.known}
    chosen = [name for name in classes if known and name.casefold() not in known]
    if wanted == "auto":
        return chosen or classes[-max(1, len(classes) // 5) :]
    for item in wanted if isinstance(wanted, list) else [wanted]:
        if str(item) not in classes and not (isinstance(item, int) and 0 <= item < len(classes)):
            raise ConfigError(f"data.held_out names '{item}', but the classes are {listing(classes)}.")
        chosen.append(str(item) if str(item) in classes else classes[int(item)])
    return chosen


def make_splits(parts: dict[str, Part], input_kind: type["InputKind"], settings: DataSettings) -> Splits:
    """A split that the source lacks is carved out of its training data."""
    source = parts.get("train", parts.get(UNSPLIT))
    if source is None:
        raise DataError(f"{next(iter(parts.values())).origin} has no training split, only: {', '.join(parts)}.")
    if "train" in parts and UNSPLIT in parts:
        _refuse_labelled(parts[UNSPLIT])
    kind, names = input_kind.from_data(source, settings), source.names or settings.classes
    train = collect(source, kind, names)
    _check_labelled(train)
    all_classes = classes_of(train.labels, names)
    unseen = _held_out(settings, all_classes)
    classes = [name for name in all_classes if name not in unseen]
    if len(classes) < 2:
        raise DataError(f"Training needs at least 2 classes, but {train.origin} leaves only {classes}.")

    def given_or_carved(split: str, rest: Examples, share: float) -> tuple[Examples, Examples]:
        if split not in parts:
            return carve(rest, share, settings)
        given = collect(parts[split], kind, names)
        return rest, replace(given, labels=match_classes(given.labels, all_classes, given.origin))

    train, test = given_or_carved("test", train, settings.test_share)
    train, val = given_or_carved("val", train, min(settings.validation_share, _MOST_VALIDATION / len(train)))
    if settings.train_share < 1:
        train = carve(train, 1 - settings.train_share, settings)[0]
    known = [examples[np.isin(examples.labels, classes)] for examples in (train, val, test)]
    if min(map(len, known)) < 2:
        raise DataError(f"{train.origin} has too few inputs: each class needs 3, to train, validate and test.")
    description, notes = _account(dict(zip(("training", "validation", "test"), known, strict=True)), classes, settings)
    present = {name.casefold() for name in all_classes}
    if absent := [name for name in settings.known or [] if name.casefold() not in present]:
        notes.append(f"The data has no inputs of these classes in data.known: {listing(absent)}.")
    held_out = test[np.isin(test.labels, unseen)]
    return Splits(kind, known[0], known[1], known[2], held_out, classes, all_classes, names, description, notes)
