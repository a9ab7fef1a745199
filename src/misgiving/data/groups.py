"""Dividing examples so that a speaker, a patient or a recording lies on one side only."""

import re

import numpy as np

from misgiving.data.examples import GROUP_COLUMNS, WINDOW_MARK, Examples
from misgiving.data.settings import DataSettings
from misgiving.errors import ConfigError, DataError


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


def named_groups(examples: Examples, settings: DataSettings) -> tuple[str, np.ndarray]:
    """What the groups are called, and the name of each example's, or "" if it has none."""
    columns = {name.casefold(): column for name, column in examples.columns.items()}
    title = (settings.group or next((name for name in GROUP_COLUMNS if name in columns), "")).casefold()
    if settings.group_pattern:
        title, names = "group", _matched(examples.ids, settings.group_pattern)
    elif title in columns:
        names = np.array(["" if value is None or value != value else str(value) for value in columns[title].tolist()])
    elif title in ("", "id"):
        names = np.full(len(examples), "")
    else:
        raise ConfigError(f"data.group is '{title}', but the columns are: {', '.join(['id', *columns])}.")
    return title, np.char.lower(np.char.strip(names))


def _groups(examples: Examples, settings: DataSettings) -> tuple[str, np.ndarray]:
    """Numbered from 0. An example without a group is on its own, or with its recording."""
    (title, names), own = named_groups(examples, settings), np.arange(len(examples))
    if examples.kind.windowed:
        own = np.unique(np.char.rpartition(examples.ids, WINDOW_MARK)[:, 0], return_inverse=True)[1]
    if not (names != "").any():
        return "recording" if examples.kind.windowed else "input", own
    groups = np.where(names != "", len(examples) + np.unique(names, return_inverse=True)[1], own)
    return title, np.unique(groups, return_inverse=True)[1]


def carve(examples: Examples, share: float, settings: DataSettings) -> tuple[Examples, Examples]:
    """The rest, and `share` of the groups. Groups are drawn by their rarest class, of which the rest keeps one."""
    title, groups = _groups(examples, settings)
    _, classes, counts = np.unique(examples.labels, return_inverse=True, return_counts=True)
    by_rarity, rarest = np.argsort(counts, kind="stable"), np.full(groups.max() + 1, len(counts))
    np.minimum.at(rarest, groups, np.argsort(by_rarity)[classes])
    strata = by_rarity[rarest]
    generator, chosen = np.random.default_rng(settings.split_seed), np.zeros(len(strata), bool)
    order = np.argsort(strata, kind="stable")
    for members in np.split(order, np.unique(strata[order], return_index=True)[1][1:]):
        chosen[generator.permutation(members)[: min(max(1, round(share * len(members))), len(members) - 1)]] = True
    carved = chosen[groups]
    if not carved.any() or len(np.unique(classes[~carved])) < len(counts):
        remedy = "" if title in ("input", "recording") else " data.group=id would ignore these groups."
        raise DataError(
            f"{examples.origin} has too few {title}s: each class needs 3, to train, validate and test.{remedy}"
        )
    return examples[~carved], examples[carved]
