"""What the folders above each file stand for: a split, a class, and a group inside the class."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from misgiving.data.chunks import CHUNK_ROWS, SUBFOLDER, UNSPLIT, Chunk, Part
from misgiving.data.names import as_text, split_words
from misgiving.errors import DataError
from misgiving.utils.console import listing

Folders = tuple[str, ...]

_FILLERS = {"set", "data", "dataset", "image", "images", "img", "imgs", "files", "split", "audio", "seg"}
_PERSON = re.compile(
    r"(patient|subject|subj|sub|case|participant|person|speaker|actor|pat|pt|id|p|s)[\W_]*\d+", re.IGNORECASE
)
_STORAGE = re.compile(
    r"(.*[\W_])?(images?|imgs?|scans?|files|data|audio|clips|masks?|thumbs|thumbnails|batch|part|fold|folder|shard)[\W_]*\d*",
    re.IGNORECASE,
)
_RECURRING, _MOST_NUMBERED_CLASSES, _FEWEST_GROUPS = 0.6, 20, 8
_NAMED = 4


class Place(NamedTuple):
    split: str = UNSPLIT
    label: str = ""
    subfolder: str = ""


@dataclass
class Entries:
    """Files with what is known of each. `columns` have a value for each file."""

    root: Path
    files: list[Path]
    splits: list[str]
    labels: list[str]
    columns: dict[str, list[str]] = field(default_factory=dict)
    names: list[str] | None = None

    @classmethod
    def at(cls, root: Path, files: list[Path], places: dict[Folders, Place]) -> Entries:
        found = [places[folders] for folders in folders_of(root, files)]
        subfolders = {SUBFOLDER: [place.subfolder for place in found]}
        return cls(root, files, [place.split for place in found], [place.label for place in found], subfolders)

    @classmethod
    def unlabelled(cls, root: Path, files: list[Path]) -> Entries:
        return cls(root, files, [UNSPLIT] * len(files), [""] * len(files))

    def add_patients(self, patients: list[str]) -> None:
        """Under running numbers, so that no report shows an identifier.

        Anonymising can give all files one patient, or each file its own, so folders that group more are kept.
        """
        numbers = {name: str(number) for number, name in enumerate(dict.fromkeys(filter(None, patients)), start=1)}
        folders = set(self.columns[SUBFOLDER]) - {""}
        are_coarser = len(set(self.labels)) < len(folders) < len(numbers)
        if len(numbers) >= _FEWEST_GROUPS and not are_coarser:
            self.columns["patient"] = [numbers.get(name, "") for name in patients]

    def parts(self) -> dict[str, Part]:
        rows = defaultdict(list)
        for row, split in enumerate(self.splits):
            rows[split].append(row)
        return {split: self._part(members) for split, members in rows.items()}

    def _part(self, rows: list[int]) -> Part:
        def chunks() -> Iterator[Chunk]:
            for some in (rows[start : start + CHUNK_ROWS] for start in range(0, len(rows), CHUNK_ROWS)):
                files = [self.files[row] for row in some]
                columns = {name: np.array([values[row] for row in some]) for name, values in self.columns.items()}
                yield Chunk(ids_of(self.root, files), files, np.array([self.labels[row] for row in some]), columns)

        return Part(str(self.root), len(rows), chunks, self.names)


def ids_of(root: Path, files: Sequence[Path]) -> list[str]:
    """Paths from the root, or whole ones for files that lie elsewhere."""
    start = (root.parent if root.is_file() else root).parts
    return [as_text("/".join(f.parts[len(start) :]) if f.parts[: len(start)] == start else f.as_posix()) for f in files]


def folders_of(root: Path, files: Sequence[Path]) -> Iterator[Folders]:
    depth = len(root.parts) - root.is_file()
    return (file.parts[depth:-1] for file in files)


def splits_named(names: set[str]) -> dict[str, str]:
    """The split that each of these neighbouring folders is. `train_station` is none, unless `test_station` is there."""
    parsed = {name: split_words(name) for name in names}
    found = {name: (split, rest) for name, (split, rest) in parsed.items() if split}
    kinds_with = defaultdict(set)
    for split, rest in found.values():
        kinds_with[rest].add(split)
    return {name: split for name, (split, rest) in found.items() if set(rest) <= _FILLERS or len(kinds_with[rest]) > 1}


def _shared_depth(all_folders: Sequence[Folders]) -> int:
    """How many folders all files lie in. An unpacked archive often repeats its own name so."""
    depth = 0
    while len({folders[depth : depth + 1] for folders in all_folders if len(folders) > depth}) == 1 and any(
        len(folders) > depth + 1 for folders in all_folders
    ):
        depth += 1
    return depth


def _by_split(all_folders: list[Folders], lone_train_is_class: bool) -> dict[Folders, tuple[str, Folders]]:
    """Each folder's split, and what is left of its path without the folders that name splits."""
    for depth in range(_shared_depth(all_folders) + 1):
        tops = {folders[depth] for folders in all_folders if len(folders) > depth}
        splits = splits_named(tops)
        has_classes = any(len(folders) > depth + 1 and folders[depth] in splits for folders in all_folders)
        has_classes &= not lone_train_is_class or set(splits.values()) != {"train"}
        # Without folders below it, a folder named train among others is itself a class.
        if splits and (len(splits) == len(tops) or has_classes):
            return {folders: _below_split(folders[depth:], splits) for folders in all_folders}
    seconds = {folders[1] for folders in all_folders if len(folders) > 1}
    if len(splits := splits_named(seconds)) == len(seconds) and len(set(splits.values())) > 1:  # as in cat/train
        return {f: (splits[f[1]], (f[0], *f[2:])) if len(f) > 1 else (UNSPLIT, f) for f in all_folders}
    return {folders: (UNSPLIT, folders) for folders in all_folders}


def _below_split(folders: Folders, splits: dict[str, str]) -> tuple[str, Folders]:
    if not folders or folders[0] not in splits:
        return UNSPLIT, folders
    is_repeated = len(folders) > 1 and folders[1] == folders[0] and (len(folders) > 2 or folders[0].lower() != "train")
    return splits[folders[0]], folders[2:] if is_repeated else folders[1:]


def person_among(folders: Folders) -> str:
    """Where folders are no classes, only its name shows that one is a group."""
    return next((as_text(name) for name in folders if _PERSON.fullmatch(name)), "")


def only_store_files(names: set[str]) -> bool:
    """Whether these folders are named as `images_001` or `patient7` are, and so are hardly classes."""
    matches = [_STORAGE.fullmatch(name) for name in names]
    prefixes = {match[1] if match else name for name, match in zip(names, matches, strict=True)}
    return (all(matches) and len(prefixes) <= 1) or all(map(_PERSON.fullmatch, names))


def recurring_subfolders(all_folders: Sequence[Folders]) -> list[str]:
    """The names that stand under most of the top folders, and so could be the classes themselves."""
    pairs = {(folders[0].casefold(), folders[1].casefold()) for folders in all_folders if len(folders) > 1}
    tops, names = {folders[0].casefold() for folders in all_folders if folders}, sorted({name for _, name in pairs})
    if len(names) < 2 or len(tops) < 2 or len(pairs) < _RECURRING * len(tops) * len(names):
        return []
    are_people = all(map(_PERSON.fullmatch, names)) or (
        all(map(str.isdigit, names)) and len(names) > _MOST_NUMBERED_CLASSES
    )
    return [] if are_people else names


def places_of(
    root: Path, files: list[Path], class_level: int | None, training: bool, may_doubt: bool
) -> dict[Folders, Place]:
    """The top folders are the classes, unless they name splits. For `training`, a lone top folder only wraps them."""
    found = _by_split(list(dict.fromkeys(folders_of(root, files))), class_level == 1)
    main = "train" if any(split == "train" for split, _ in found.values()) else UNSPLIT
    trained_on = [folders for split, folders in found.values() if split == main]
    wrappers = max(trained_on, key=len, default=())[: _shared_depth(trained_on)] if training else ()
    found = {
        key: (split, f[len(wrappers) :] if f[: len(wrappers)] == wrappers else f) for key, (split, f) in found.items()
    }
    trained_on = [folders for split, folders in found.values() if split == main]
    if may_doubt and class_level is None and (names := recurring_subfolders(trained_on)):
        tops = sorted({folders[0] for folders in trained_on if folders})
        raise DataError(
            f"In {root}, the classes could be the folders {listing(tops, _NAMED)}, or {listing(names, _NAMED)} inside "
            "them. Choose the first with data.class_level=1, or the second with data.class_level=2."
        )
    level = (class_level or 1) - 1
    # Many folders above the classes are patients or the like; a few are sites, which no split could keep apart.
    above = level > 0 and len({folders[:level] for folders in trained_on}) >= _FEWEST_GROUPS
    return {key: _place(split, folders, level, above) for key, (split, folders) in found.items()}


def _place(split: str, folders: Folders, level: int, grouped_above: bool) -> Place:
    place, above = Place(split, *map(as_text, folders[level : level + 2])), folders[:level]
    group = person_among(above) or (as_text("/".join(above)) if grouped_above else "")
    return place._replace(subfolder=group or place.subfolder)
