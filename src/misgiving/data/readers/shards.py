"""Which split each of several tables belongs to."""

from collections import defaultdict
from pathlib import Path

from misgiving.data.chunks import UNSPLIT
from misgiving.data.names import split_words
from misgiving.errors import DataError
from misgiving.utils.console import listing


def by_split(root: Path, files: list[Path], refuse_several: bool = True) -> dict[str, list[Path]]:
    """By `train`, `val` or `test` in their paths. A repository with several configs has several training sets."""
    found, training_sets = defaultdict(list), dict[tuple[str, ...], Path]()
    for file in files:
        names = file.relative_to(root).with_suffix("").parts if root.is_dir() else ()
        splits = [split_words(name)[0] for name in names]
        found[split := next(filter(None, splits), UNSPLIT)].append(file)
        if split == "train":
            depth = splits.index(split)
            before = names[depth].lower().partition("train")[0]
            training_sets.setdefault((*names[:depth], before), file if before else root.joinpath(*names[:depth]))
    if refuse_several and len(training_sets) > 1:
        choices = listing([str(path) for path in training_sets.values()])
        raise DataError(f"{root} holds several data sets, each with its own training split. Choose one of: {choices}.")
    return found
