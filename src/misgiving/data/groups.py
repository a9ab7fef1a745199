"""Dividing examples so that a speaker, a patient or a recording lies on one side only."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from misgiving.data.chunks import SUBFOLDER
from misgiving.data.examples import WINDOW_MARK, Examples
from misgiving.data.names import column_key
from misgiving.data.settings import DataSettings
from misgiving.errors import ConfigError, DataError

_PEOPLE = [name + end for name in ("patient", "subject", "speaker") for end in ("", "_id", "id")]
_GROUP_COLUMNS = [*_PEOPLE, "recording", "lesion_id", SUBFOLDER]
_UNKNOWN = ["", "na", "n/a", "nan", "none", "null"]


class Groups(NamedTuple):
    """What the groups are called, and the name of each example's, or "" if it has none."""

    title: str
    names: np.ndarray


def _matched(ids: np.ndarray, pattern: str) -> np.ndarray:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise ConfigError(f"data.group_pattern is no regular expression: {error}.") from error
    names = []
    for name in ids.tolist():
        if not (match := expression.search(name)):
            raise DataError(f"data.group_pattern does not match the input {name}.")
        names.append(match[min(1, expression.groups)] or "")
    return np.array(names)


def names_people(keys: Iterable[str]) -> bool:
    return not set(_PEOPLE).isdisjoint(keys)


def _names_in(column: np.ndarray) -> np.ndarray:
    names = np.array(["" if value is None or value != value else str(value) for value in column.tolist()], str)
    return np.char.lower(np.char.strip(names))


def is_filled(column: np.ndarray) -> bool:
    return 2 * int(np.isin(_names_in(column), _UNKNOWN).sum()) < len(column)


def group_column(columns: Mapping[str, np.ndarray], rules: int = 2) -> str | None:
    """The first that has a usual name for groups. One that is mostly empty comes last."""
    by_key = {column_key(name): name for name in columns}
    usual = [by_key[key] for key in _GROUP_COLUMNS if key in by_key and (rules > 1 or key != "lesion_id")]
    return min(usual, key=lambda name: rules > 1 and len(usual) > 1 and not is_filled(columns[name]), default=None)


def named_groups(examples: Examples, settings: DataSettings, required: bool = True) -> Groups:
    """Unless it is `required`, a set may lack the column that the settings name."""
    columns = {column_key(name): column for name, column in examples.columns.items()}
    key = column_key(settings.group or group_column(columns, settings.rules) or "")
    if settings.group_pattern:
        key, names = "group", _names_in(_matched(examples.ids, settings.group_pattern))
    elif key in columns:
        names = _names_in(columns[key])
        names[np.isin(names, _UNKNOWN) & (settings.rules > 1)] = ""
    elif key in ("", "id") or not required:
        names = np.full(len(examples), "")
    else:
        raise ConfigError(f"data.group is '{key}', but the columns are: {', '.join(['id', *columns])}.")
    return Groups(re.sub("_?id$", "", key) or key, names)


def shared_with(names: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (names != "") & np.isin(names, np.unique(others))


def first_with_equal(values: np.ndarray) -> np.ndarray:
    _, first, where = np.unique(values, return_index=True, return_inverse=True)
    return first[where]


def _units(examples: Examples, settings: DataSettings) -> tuple[str, np.ndarray]:
    """What a split keeps together, numbered from 0: a group, or else a recording, or else a file with its copies."""
    title, names = named_groups(examples, settings)
    if examples.kind.windowed:
        unit, own = "recording", np.unique(np.char.rpartition(examples.ids, WINDOW_MARK)[:, 0], return_inverse=True)[1]
    elif settings.rules == 1:
        unit, own = "input", np.arange(len(examples))
    else:
        unit, own = "input", first_with_equal(examples.digests)[first_with_equal(examples.sources)]
    if (names != "").any():
        unit, own = title, np.where(names != "", len(examples) + np.unique(names, return_inverse=True)[1], own)
    return unit, np.unique(own, return_inverse=True)[1]


def carve(examples: Examples, share: float, settings: DataSettings) -> tuple[Examples, Examples, str]:
    """The rest, `share` of the groups, and their title. Groups are drawn by their rarest class; the rest keeps one.

    scikit-learn's grouped split takes far longer: see benchmarks/libraries.py.
    """
    title, groups = _units(examples, settings)
    names, classes, counts = np.unique(examples.labels, return_inverse=True, return_counts=True)
    by_rarity, rarest = np.argsort(counts, kind="stable"), np.full(groups.max() + 1, len(counts))
    np.minimum.at(rarest, groups, np.argsort(by_rarity)[classes])
    strata = by_rarity[rarest]
    generator, chosen = np.random.default_rng(settings.split_seed), np.zeros(len(strata), bool)
    order = np.argsort(strata, kind="stable")
    for members in np.split(order, np.unique(strata[order], return_index=True)[1][1:]):
        chosen[generator.permutation(members)[: min(max(1, round(share * len(members))), len(members) - 1)]] = True
    carved = chosen[groups]
    if not carved.any() or len(np.unique(classes[~carved])) < len(names):
        remedy = "" if title in ("input", "recording") else " data.group=id would ignore these groups."
        what = "different inputs" if title == "input" else f"{title}s"
        raise DataError(
            f"{examples.origin} has too few {what}: each class needs 3, to train, validate and test.{remedy}"
        )
    return examples[~carved], examples[carved], title
