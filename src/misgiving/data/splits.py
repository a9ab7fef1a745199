"""Training, validation and test sets, with one seeded split that no run's seed changes."""

from dataclasses import dataclass, replace

import numpy as np

from misgiving.data.chunks import UNSPLIT, Part
from misgiving.data.examples import Examples, collect, usual_shape
from misgiving.data.labels import classes_of, match_classes
from misgiving.errors import ConfigError, DataError

MAX_DEFAULT_SIDE = 224
_MOST_VALIDATION = 5000


@dataclass(frozen=True)
class Splits:
    """`classes` are the model's; `held_out` has the test images of those in `all_classes` that it never sees.

    `label_names` are what the training data's integer labels stand for.
    """

    train: Examples
    val: Examples
    test: Examples
    held_out: Examples
    classes: list[str]
    all_classes: list[str]
    label_names: list[str] | None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.train.images.shape[1:])

    def known(self, examples: Examples) -> Examples:
        """A labelled set without its held-out classes."""
        examples = replace(examples, labels=match_classes(examples.labels, self.all_classes, examples.origin))
        return _only(examples, np.isin(examples.labels, self.classes))


def _only(examples: Examples, keep: np.ndarray) -> Examples:
    return examples if keep.all() else examples[keep]


def _carve(examples: Examples, share: float, seed: int) -> tuple[Examples, Examples]:
    """The rest, and `share` of each class. Every class keeps an image in the rest."""
    generator, carved = np.random.default_rng(seed), np.zeros(len(examples), bool)
    order = np.argsort(examples.labels, kind="stable")
    for rows in np.split(order, np.unique(examples.labels[order], return_index=True)[1][1:]):
        carved[generator.permutation(rows)[: min(max(1, round(share * len(rows))), len(rows) - 1)]] = True
    return examples[~carved], examples[carved]


def _refuse_labelled(extra: Part) -> None:
    """Beside named splits, a loose picture is a stray file; a labelled one would be data left out in silence."""
    for chunk in extra.chunks():
        if chunk.labels is not None and len(labelled := np.flatnonzero(chunk.labels.astype(str) != "")):
            raise DataError(
                f"{extra.origin}: {chunk.ids[labelled[0]]} lies in no split. Beside train, name them val and test."
            )


def _shape(part: Part, size: int | list[int] | None) -> tuple[int, ...]:
    channels, *sides = usual_shape(part)
    if size is not None:
        sides = [size, size] if isinstance(size, int) else list(size)
        if len(sides) != 2 or not all(isinstance(side, int) and side > 0 for side in sides):
            raise ConfigError(f"data.size must be a side or [height,width] in pixels, not {size}.")
        return (channels, *sides)
    return (channels, *(max(1, round(side * min(1, MAX_DEFAULT_SIDE / max(sides)))) for side in sides))


def _held_out(wanted: str | int | list[str | int], classes: list[str]) -> list[str]:
    if wanted == "auto":
        return classes[-max(1, len(classes) // 5) :]
    chosen = []
    for item in wanted if isinstance(wanted, list) else [wanted]:
        if str(item) not in classes and not (isinstance(item, int) and 0 <= item < len(classes)):
            raise ConfigError(f"data.held_out names '{item}', but the classes are {', '.join(classes[:30])}.")
        chosen.append(str(item) if str(item) in classes else classes[int(item)])
    return chosen


def make_splits(
    parts: dict[str, Part],
    names: list[str] | None,
    size: int | list[int] | None,
    held_out: str | int | list[str | int],
    validation_share: float,
    test_share: float,
    split_seed: int,
) -> Splits:
    """A split that the source lacks is carved out of its training data."""
    source = parts.get("train", parts.get(UNSPLIT))
    if source is None:
        raise DataError(f"{next(iter(parts.values())).origin} has no training split, only: {', '.join(parts)}.")
    if "train" in parts and UNSPLIT in parts:
        _refuse_labelled(parts[UNSPLIT])
    shape, names = _shape(source, size), source.names or names
    train = collect(source, shape, names)
    if (train.labels == "").any():
        raise DataError(
            f"{train.origin}: image {train.ids[train.labels == ''][0]} has no label. Training needs class folders, "
            "a label column or an array y."
        )
    all_classes = classes_of(train.labels, names)
    unseen = _held_out(held_out, all_classes)
    classes = [name for name in all_classes if name not in unseen]
    if len(classes) < 2:
        raise DataError(f"Training needs at least 2 classes, but {train.origin} leaves only {classes}.")

    def given_or_carved(split: str, rest: Examples, share: float) -> tuple[Examples, Examples]:
        if split not in parts:
            return _carve(rest, share, split_seed)
        given = collect(parts[split], shape, names)
        return rest, replace(given, labels=match_classes(given.labels, all_classes, given.origin))

    train, test = given_or_carved("test", train, test_share)
    train, val = given_or_carved("val", train, min(validation_share, _MOST_VALIDATION / len(train)))
    known = [_only(examples, np.isin(examples.labels, classes)) for examples in (train, val, test)]
    if min(map(len, known)) < 2:
        raise DataError(f"{train.origin} has too few images: each class needs 3, to train, validate and test.")
    return Splits(known[0], known[1], known[2], test[np.isin(test.labels, unseen)], classes, all_classes, names)
