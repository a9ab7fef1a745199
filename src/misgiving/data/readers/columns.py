"""Which column of a table holds what."""

from collections.abc import Sequence
from itertools import islice

from misgiving.data.names import SPLIT_NAMES, column_key
from misgiving.data.readers.tables import Table
from misgiving.errors import DataError
from misgiving.utils.console import listing

# In each, the names of one line count as equally likely, and an earlier line wins.
LABELS = (
    ("label", "labels"),
    (
        "fine_label",
        "class",
        "target",
        "y",
        "class_name",
        "class_id",
        "classname",
        "label_name",
        "label_id",
        "class_label",
    ),
    (
        "category",
        "intent",
        "diagnosis",
        "dx",
        "sentiment",
        "topic",
        "breed",
        "species",
        "emotion",
        "genre",
        "label_text",
    ),
)
TEXTS = (
    ("text",),
    (
        "sentence",
        "utterance",
        "message",
        "review",
        "review_text",
        "comment",
        "comment_text",
        "tweet",
        "content",
        "body",
    ),
    ("query", "question", "request", "document", "description", "abstract", "headline"),
)
FILES = (
    *("file_name", "filename", "file", "path", "filepath", "file_path", "fname", "slice_file_name"),
    *("image", "img", "image_path", "img_path", "image_name", "image_id", "imageid", "image_index", "image_file"),
    *("audio", "audio_path", "audio_file", "clip", "recording", "name", "id", "id_code"),
)
_SPLITS = ("split", "set", "subset", "partition", "usage")
_ROWS_LOOKED_AT = 2000


def flat(names: Sequence[Sequence[str]], stated: str | None) -> set[str]:
    return {name for line in names for name in line} | ({column_key(stated)} if stated else set())


def find(table: Table, names: Sequence[Sequence[str]], stated: str | None, setting: str) -> int | None:
    """The place of the column that the user named, or else of the one with a usual name."""
    for line in ([column_key(stated)] if stated else [], *names):
        places = [place for place, key in enumerate(table.keys) if key in line]
        if len(places) > 1 and names is LABELS:
            places = _without_synonyms(table, places)
        if len(places) > 1:
            titles = listing([table.titles[place] for place in places])
            raise DataError(f"{table.path} has several columns that could be meant: {titles}. Name one as {setting}.")
        if places:
            return places[0]
    return None


def _without_synonyms(table: Table, places: list[int]) -> list[int]:
    """A class's number beside its name is no other label."""
    pairs = {tuple(cells[place] for place in places) for _, cells in islice(table.rows(), _ROWS_LOOKED_AT)}
    columns = list(zip(*pairs, strict=True))
    if not columns or any(len(set(values)) < len(pairs) for values in columns):
        return places
    return [min(zip(places, columns, strict=True), key=lambda pair: all(map(str.isdigit, pair[1])))[0]]


def find_split(table: Table) -> int | None:
    """Under another title than `split`, only if the values show it."""
    for place, key in enumerate(table.keys):
        if key == "split":
            return place
        if key in _SPLITS and all(
            cells[place].lower() in SPLIT_NAMES for _, cells in islice(table.rows(), _ROWS_LOOKED_AT)
        ):
            return place
    return None


def split_in(table: Table, line: int, cell: str) -> str:
    if cell.lower() not in SPLIT_NAMES:
        raise table.error(line, f"its split is '{cell}', not train, val or test")
    return SPLIT_NAMES[cell.lower()]


def label_in(table: Table, place: int, line: int, cell: str) -> str:
    """By its name, where a Parquet file stores numbers and their names."""
    if cell.startswith('["') or (cell.startswith("[") and cell[1:2].isdigit() and table.separator == ""):
        raise table.error(line, f"it has several labels, {cell}, but each input can have only one")
    names = (table.names or {}).get(table.keys[place])
    if names is None or not cell.lstrip("-").isdigit():
        return cell
    if int(cell) >= len(names):
        raise table.error(line, f"its label is {cell}, but only {len(names)} classes are named")
    return names[int(cell)] if int(cell) >= 0 else ""


def is_results(table: Table) -> bool:
    """Ours, or the sample submission of a competition, whose labels are made up."""
    return {"risk", "verdict"} <= set(table.keys) or "submission" in table.path.name.lower()
