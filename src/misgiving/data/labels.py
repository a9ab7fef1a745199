"""Turns the labels of a source into class names, and those into the model's class numbers."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from misgiving.data.names import natural_key
from misgiving.errors import DataError

NO_LABEL = "-1"


def label_names(labels: np.ndarray, names: list[str] | None) -> np.ndarray:
    """Each label as text, and "" where there is none. Whole numbers index `names` if that is given."""
    if labels.dtype.kind == "O":
        labels = np.where(np.equal(labels, np.array(None)), "", labels)
    if labels.dtype.kind not in "uif":
        found, where = np.unique(labels.astype(str), return_inverse=True)
        return np.array([unicodedata.normalize("NFC", name) for name in found.tolist()], str)[where]
    known = np.isfinite(labels) if names is None else np.isfinite(labels) & (labels >= 0)
    numbers = np.where(known, labels, 0).astype(np.int64)
    if (numbers != labels)[known].any():
        raise DataError("Labels must be whole numbers or names, but some have fractions.")
    if names is not None and numbers.max(initial=0) >= len(names):
        raise DataError(f"There is a label {numbers.max()}, but only {len(names)} classes are named.")
    return np.where(known, numbers.astype(str) if names is None else np.array(names)[numbers], "")


def without_label(labels: np.ndarray) -> np.ndarray:
    """−1 stands for no label, except among −1, 0 and 1, where it is the negative class."""
    return (labels == NO_LABEL) & (not set(np.unique(labels).tolist()) <= {NO_LABEL, "0", "1", "+1"})


def one_spelling(labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """`Cat` and `cat` become the commoner of the two, but single letters stay apart. Also names what was joined."""
    found, where, counts = np.unique(labels, return_inverse=True, return_counts=True)
    spellings = defaultdict(list)
    for name in found[np.argsort(-counts, kind="stable")].tolist():
        spellings[_spelling_key(name)].append(name)
    merged = [" and ".join(names) for names in spellings.values() if len(names) > 1]
    return np.array([spellings[_spelling_key(name)][0] for name in found.tolist()])[where], merged


def _spelling_key(name: str) -> str:
    return name.casefold() if len(name) > 1 else name


def find_classes(names: Sequence[str], classes: Sequence[str]) -> list[str | None]:
    """The class that each name means: its very self, or the only one that differs just in case or leading zeros."""
    alike, known = defaultdict(list), set(classes)
    for name in known:
        alike[_loosely(name)].append(name)
    only = {key: found[0] for key, found in alike.items() if len(found) == 1}
    return [name if name in known else only.get(_loosely(name)) for name in names]


def _loosely(name: str) -> str:
    name = name.strip()
    return name.lstrip("0") or "0" if name.isdecimal() else name.casefold()


def find_class(name: str, classes: Sequence[str]) -> str | None:
    return find_classes([name], classes)[0]


def classes_of(labels: np.ndarray, names: list[str] | None) -> list[str]:
    """The classes that occur: in the source's own order if it has one."""
    present = set(np.unique(labels).tolist())
    return sorted(present, key=natural_key) if names is None else [name for name in names if name in present]


def match_classes(labels: np.ndarray, classes: list[str], origin: str) -> np.ndarray:
    """The labels spelt as in `classes`."""
    found, where = np.unique(labels, return_inverse=True)
    matched = find_classes(found.tolist(), classes)
    if None in matched:
        unknown = str(found[matched.index(None)])
        what = f"the class '{unknown}', which the training data lacks" if unknown else "inputs without a label"
        raise DataError(f"{origin} has {what}.")
    return np.array(matched)[where]


def class_numbers(labels: np.ndarray, classes: list[str]) -> np.ndarray:
    found, where = np.unique(labels, return_inverse=True)
    number = {name: index for index, name in enumerate(classes)}
    return np.array([number[name] for name in found.tolist()], np.int64)[where]
