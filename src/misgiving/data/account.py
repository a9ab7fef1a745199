"""Says what was made of the data, before training starts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from misgiving.data.examples import Examples, LeftOut
from misgiving.data.groups import Groups, first_with_equal
from misgiving.utils.console import listing

_NAMED = 5


@dataclass(frozen=True)
class Account:
    """`class_counts` are those for training, validation and test. `notes` could change how results are to be read."""

    description: str
    lines: list[str]
    notes: list[str]
    class_counts: dict[str, list[int]]
    left_out: list[LeftOut]


def left_out_lines(left_out: Sequence[LeftOut]) -> Iterator[str]:
    by_cause = defaultdict(list)
    for name, cause in left_out:
        by_cause[cause].append(name)
    causes = sorted(by_cause, key=lambda cause: -len(by_cause[cause]))
    for cause in causes[: 2 * _NAMED]:
        yield f"Left out, {len(by_cause[cause]):,} ({cause}): {listing(by_cause[cause], _NAMED)}."
    if others := [name for cause in causes[2 * _NAMED :] for name in by_cause[cause]]:
        yield f"Left out, {len(others):,} (for other reasons): {listing(others, _NAMED)}."


def copies_in(sets: Sequence[Examples], kept_together: bool) -> tuple[list[str], list[str]]:
    """A line that counts the copies, and a note that names those with different labels."""
    digests, ids, labels = (
        np.concatenate([getattr(part, name) for part in sets]) for name in ("digests", "ids", "labels")
    )
    originals = first_with_equal(digests)
    if not len(copies := np.flatnonzero(originals != np.arange(len(digests)))):
        return ["Copies among the inputs that are used: none."], []
    pairs = listing([f"{ids[row]} = {ids[originals[row]]}" for row in copies], 3)
    place = "are never" if kept_together else "under data.rules=1 can be"
    lines = [f"Copies: {len(copies):,} inputs repeat another one, and {place} in another split than it: {pairs}."]
    clashes = [
        f"{ids[row]} ({labels[row]}) = {ids[originals[row]]} ({labels[originals[row]]})"
        for row in copies
        if labels[row] != labels[originals[row]]
    ]
    return lines, [f"Copies with different labels, {len(clashes):,}: {listing(clashes)}."] * bool(clashes)


def sizes_of(
    sets: Sequence[Examples], groups: Sequence[Groups], classes: list[str]
) -> tuple[str, dict[str, list[int]]]:
    sizes = []
    for examples, (title, names), verb in zip(sets, groups, ("train", "validate", "test"), strict=True):
        count = len(set(names.tolist()) - {""})
        source = f" from {count:,} {title}{'s' * (count > 1)}" if count else ""
        sizes.append(f"{len(examples):,}{source} to {verb}")
    counters = [Counter(examples.labels.tolist()) for examples in sets]
    description = f"{len(classes):,} classes of {sets[0].kind}: {', '.join(sizes)}."
    return description, {name: [counter[name] for counter in counters] for name in classes}


def class_line(counts: dict[str, list[int]]) -> str:
    return f"Classes: {listing([f'{name} ({sum(numbers):,})' for name, numbers in counts.items()])}."


def missing_classes(counts: dict[str, list[int]]) -> Iterator[str]:
    for place, split in ((1, "validation"), (2, "test")):
        if missing := [name for name, numbers in counts.items() if not numbers[place]]:
            yield f"The {split} set has no inputs of these classes, so it says nothing of them: {listing(missing)}."
