"""Training, validation and test sets, with one seeded split that no run's seed changes."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from misgiving.data import account
from misgiving.data.account import Account
from misgiving.data.chunks import UNSPLIT, Part
from misgiving.data.collecting import collect
from misgiving.data.examples import Examples, LeftOut
from misgiving.data.groups import carve, named_groups, shared_with
from misgiving.data.labels import NO_LABEL, classes_of, find_class, match_classes, one_spelling, without_label
from misgiving.data.settings import DataSettings
from misgiving.errors import ConfigError, DataError, NoLabelsError
from misgiving.utils.console import listing

if TYPE_CHECKING:
    from misgiving.inputs import InputKind

    Adapt = Callable[[InputKind], InputKind]

_MOST_VALIDATION = 5000
_ENOUGH_LEFT = 100  # of a split that came with the data, after those that training shares
_TITLES = {"val": "validation", "test": "test"}


@dataclass(frozen=True)
class Splits:
    """`classes` are the model's; `held_out` has the test inputs of those in `all_classes` that it never sees.

    `label_names` are what the training data's integer labels stand for.
    """

    kind: InputKind
    train: Examples
    val: Examples
    test: Examples
    held_out: Examples
    classes: list[str]
    all_classes: list[str]
    label_names: list[str] | None
    account: Account

    def known(self, examples: Examples) -> Examples:
        """A labelled set without its held-out classes."""
        examples = replace(examples, labels=match_classes(examples.labels, self.all_classes, examples.origin))
        return examples[np.isin(examples.labels, self.classes)]


@dataclass
class _Division:
    """Takes the test and validation sets from the data, and keeps account."""

    parts: dict[str, Part]
    kind: InputKind
    names: list[str] | None
    settings: DataSettings
    left_out: list[LeftOut]
    lines: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def training_data(self, source: Part) -> Examples:
        try:
            examples = collect(source, self.kind, self.names, self.settings, no_label=("",))
        except NoLabelsError as error:
            raise DataError(f"{error} Training needs {self.kind.labels_come_from}.") from error
        self.left_out += examples.left_out
        if self.settings.rules == 1:
            return examples
        labels, merged = one_spelling(examples.labels)
        self.lines += [f"Taken as one class, though spelt differently: {listing(merged)}."] * bool(merged)
        return self.without(
            replace(examples, labels=labels), without_label(labels), f"labelled {NO_LABEL}, which means none"
        )

    def without(self, examples: Examples, unwanted: np.ndarray, cause: str) -> Examples:
        self.left_out += [LeftOut(name, cause) for name in examples.ids[unwanted].tolist()]
        return examples[~unwanted] if unwanted.any() else examples

    def given(self, split: str, classes: list[str], train: Examples) -> Examples | None:
        """The split that came with the data, if it has labels and enough that training does not share."""
        if split not in self.parts:
            return None
        no_label = ("",) if NO_LABEL in classes else ("", NO_LABEL)
        try:
            examples = collect(self.parts[split], self.kind, self.names, self.settings, no_label)
        except NoLabelsError as error:
            self.left_out += [LeftOut(name, f"in a {_TITLES[split]} set without labels") for name, _ in error.inputs]
            return None
        self.left_out += examples.left_out
        if len(names := np.unique(examples.labels).tolist()) == 1 and find_class(names[0], classes) is None:
            self.without(examples, np.ones(len(examples), bool), f"in a {_TITLES[split]} set without labels")
            return None  # as in test/unknown
        origin = f"The {_TITLES[split]} set of {examples.origin}"
        examples = replace(examples, labels=match_classes(examples.labels, classes, origin))
        rest = self.unseen(examples, split, train, "training")
        if len(rest) >= min(_ENOUGH_LEFT, len(examples) / 2):
            self.lines.append(f"The {_TITLES[split]} set came with the data.")
            return rest
        self.without(
            rest, np.ones(len(rest), bool), f"too few are left of the {_TITLES[split]} set that came with the data"
        )
        return None

    def unseen(self, examples: Examples, split: str, other: Examples, other_title: str) -> Examples:
        """What `other` holds too would flatter the results, and make the thresholds too tight."""
        if self.settings.rules == 1:
            return examples
        title, groups = named_groups(examples, self.settings, required=False)
        shared = shared_with(groups, named_groups(other, self.settings, required=False).names)
        if shared.any():
            self.notes.append(
                f"The {_TITLES[split]} set that came with the data shares {title}s with {other_title}, and their "
                f"{shared.sum():,} inputs were left out of it: {listing(np.unique(groups[shared]).tolist())}."
            )
        examples = self.without(examples, shared, f"its {title} is also in {other_title}")
        return self.without(examples, np.isin(examples.digests, other.digests), f"a copy of an input in {other_title}")

    def carved(self, split: str, train: Examples, share: float) -> tuple[Examples, Examples]:
        rest, carved, unit = carve(train, share, self.settings)
        self.lines.append(
            f"The {_TITLES[split]} set is {share:.0%} of the {unit}s in each class, drawn by data.split_seed."
        )
        found, whole = Counter(carved.labels.tolist()), Counter(train.labels.tolist())
        if unit not in ("input", "recording") and (few := [c for c in whole if 0 < found[c] < share * whole[c] / 3]):
            self.notes.append(
                f"Keeping each {unit} together leaves the {_TITLES[split]} set very few inputs of {listing(few, 5)}, "
                "so its figures are unreliable. If those inputs are unrelated, give data.group=id."
            )
        return rest, self.unseen(carved, split, rest, "training")


def _strays(extra: Part) -> list[LeftOut]:
    """Beside named splits, a loose picture is a stray file; a labelled one is data that belongs somewhere."""
    strays = []
    for chunk in extra.chunks():
        if chunk.labels is not None and len(labelled := np.flatnonzero(chunk.labels.astype(str) != "")):
            raise DataError(
                f"{extra.origin}: {chunk.ids[int(labelled[0])]} lies in no split. Beside train, name the folders val "
                "and test, and move others away. If train is itself a class, give data.class_level=1."
            )
        strays += [LeftOut(name, "in no split") for name in chunk.ids]
    return strays


def _held_out(settings: DataSettings, classes: list[str], notes: list[str]) -> list[str]:
    known = {name: find_class(name, classes) for name in settings.known or []}
    if absent := [name for name, found in known.items() if found is None]:
        notes.append(f"The data has no inputs of these classes in data.known: {listing(absent)}.")
    chosen = [name for name in classes if known and name not in known.values()]
    if settings.held_out == "auto":
        return chosen or classes[-max(1, len(classes) // 5) :]
    if re.fullmatch(r"0?\.\d*[1-9]\d*", typed := str(settings.held_out)) and find_class(typed, classes) is None:
        share = float(typed)
        order = np.random.default_rng(settings.split_seed).permutation(len(classes))
        return chosen + [classes[place] for place in order[-max(1, round(share * len(classes))) :]]
    are_named = settings.rules == 1 or not any(map(str.isdecimal, classes))  # then a number can only be a place
    for item in settings.held_out if isinstance(settings.held_out, list) else [settings.held_out]:
        by_place = (
            classes[item]
            if are_named and type(item) is int and 0 <= item < len(classes) and str(item) not in classes
            else None
        )
        if (found := by_place or find_class(str(item), classes)) is None:
            raise ConfigError(f"data.held_out names '{item}', but the classes are {listing(classes)}.")
        chosen.append(found)
    return chosen


def make_splits(
    parts: dict[str, Part], input_kind: type[InputKind], settings: DataSettings, adapt: Adapt | None = None
) -> Splits:
    """A split that the source lacks is carved out of its training data. A network may `adapt` the data's own form."""
    source = parts.get("train", parts.get(UNSPLIT))
    if source is None:
        raise DataError(f"{next(iter(parts.values())).origin} has no training split, only: {', '.join(parts)}.")
    left_out = [LeftOut(*entry) for entry in source.left_out.items()]
    left_out += _strays(parts[UNSPLIT]) if "train" in parts and UNSPLIT in parts else []
    kind, names = input_kind.from_data(source, settings), source.names or settings.classes
    kind = kind if adapt is None else adapt(kind)
    division = _Division(parts, kind, names, settings, left_out)
    train = division.training_data(source)
    all_classes = classes_of(train.labels, names)
    unseen = _held_out(settings, all_classes, division.notes)
    classes = [name for name in all_classes if name not in unseen]
    if len(classes) < 2:
        raise DataError(
            " ".join(
                [
                    f"Training needs at least 2 classes, but {train.origin} leaves only {classes}.",
                    *account.left_out_lines(left_out),
                ]
            )
        )
    test, val = (division.given(split, all_classes, train) for split in ("test", "val"))
    if test is None:
        train, test = division.carved("test", train, settings.test_share)
    if val is None:
        train, val = division.carved("val", train, min(settings.validation_share, _MOST_VALIDATION / len(train)))
    val = division.unseen(val, "val", test, "the test set")
    copies, clashes = account.copies_in([train, val, test], settings.rules > 1)
    if settings.train_share < 1:
        train, unused, _ = carve(train, 1 - settings.train_share, settings)
        division.without(unused, np.ones(len(unused), bool), "outside data.train_share")
    train, val = (
        division.without(part, ~np.isin(part.labels, classes), "of a class that is held out") for part in (train, val)
    )
    sets, held_out = [train, val, test[np.isin(test.labels, classes)]], test[np.isin(test.labels, unseen)]
    if min(map(len, sets)) < 2:
        raise DataError(f"{train.origin} has too few inputs: each class needs 3, to train, validate and test.")
    description, counts = account.sizes_of(
        sets, [named_groups(part, settings, required=False) for part in sets], classes
    )
    lines = [account.class_line(counts), *([f"The labels are from {source.labelled_by}."] * bool(source.labelled_by))]
    lines += [f"Held out, to serve as novel inputs: {listing(unseen)}."] * bool(unseen)
    lines += [*division.lines, *copies, *account.left_out_lines(left_out)]
    notes = [*account.missing_classes(counts), *division.notes, *clashes]
    return Splits(
        kind,
        train,
        val,
        sets[2],
        held_out,
        classes,
        all_classes,
        names,
        Account(description, lines, notes, counts, left_out),
    )
