"""Which column of a table holds what."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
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
        "class_index",
        "finding_labels",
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
VAGUE_FILES = ("name", "id", "id_code")
FILES = (
    *("file_name", "filename", "file", "path", "filepath", "file_path", "fname", "slice_file_name"),
    *("image", "img", "image_path", "img_path", "image_name", "image_id", "imageid", "image_index", "image_file"),
    *("audio", "audio_path", "audio_file", "clip", "recording", *VAGUE_FILES),
)
_SPLITS = ("split", "set", "subset", "partition", "usage")
_MARKS = {"0": False, "0.0": False, "1": True, "1.0": True}
_ROWS_LOOKED_AT = 2000


def flat(names: Sequence[Sequence[str]], stated: str | None) -> set[str]:
    return {name for line in names for name in line} | ({column_key(stated)} if stated else set())


def find(table: Table, names: Sequence[Sequence[str]], stated: str | None, setting: str) -> int | None:
    """The place of the column that the user named, or else of the one with a usual name."""
    for line in ([column_key(stated)] if stated else [], *names):
        places = [place for place, key in enumerate(table.keys) if key in line]
        if line in names and "x" in table.keys:  # then y is a coordinate
            places = [place for place in places if table.keys[place] != "y"]
        if len(places) > 1 and names is LABELS:
            places = _without_synonyms(table, places)
        if len(places) > 1:
            titles = listing([table.titles[place] for place in places])
            raise DataError(f"{table.path} has several columns that could be meant: {titles}. Name one as {setting}.")
        if places:
            return places[0]
    return None


def agreed(found: Sequence[tuple[Table, int | None]], stated: str | None, setting: str) -> list[int | None]:
    """The places that `find` gave, once it is sure that all tables mean the same. A stated name admits no other."""
    keys = [None if place is None else table.keys[place] for table, place in found]
    if stated and found:
        if column_key(stated) not in keys:
            raise DataError(
                f"{setting} is '{stated}', but the columns are: {titles_of([table for table, _ in found])}."
            )
        return [place if key == column_key(stated) else None for (_, place), key in zip(found, keys, strict=True)]
    for (table, _), key in zip(found, keys, strict=True):
        if key and (rivals := sorted(set(keys).intersection(table.keys) - {key}, key=str)):
            raise DataError(
                f"{table.path} has the column {key}, but another table has only {rivals[0]}. Name one as {setting}."
            )
    return [place for _, place in found]


def titles_of(tables: Sequence[Table]) -> str:
    return listing(list(dict.fromkeys(title for table in tables for title in table.titles if title)))


def with_one_hot_label(table: Table) -> Table | None:
    """The table with a last column `label`, if its columns of 0 and 1 mark one class in each row."""
    top = [cells for _, cells in islice(table.rows(), _ROWS_LOOKED_AT)]
    places = [place for place in range(len(table.titles)) if all(cells[place] in _MARKS for cells in top)]
    if len(places) < 2 or any(sum(_MARKS[cells[place]] for place in places) != 1 for cells in top):
        return None
    others = [place for place in range(len(table.titles)) if place not in places]

    def rows() -> Iterator[tuple[int, list[str]]]:
        for line, cells in table.rows():
            marked = [table.titles[place] for place in places if _MARKS.get(cells[place], True)]
            if len(marked) > 1:
                raise table.error(line, f"it has several labels, {listing(marked)}, but each input can have only one")
            yield line, [*(cells[place] for place in others), "".join(marked)]

    return replace(table, titles=[*(table.titles[place] for place in others), "label"], all_rows=rows)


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


def split_named(cell: str) -> str:
    if cell.lower() not in SPLIT_NAMES:
        raise DataError(f"its split is '{cell}', not train, val or test")
    return SPLIT_NAMES[cell.lower()]


def split_in(table: Table, line: int, cell: str) -> str:
    try:
        return split_named(cell)
    except DataError as error:
        raise table.error(line, error) from error


def label_in(table: Table, place: int, line: int, cell: str) -> str:
    """By its name, where a Parquet file stores numbers and their names."""
    if cell.startswith('["') or (cell.startswith("[") and cell[1:2].isdigit() and table.separator == ""):
        raise table.error(line, f"it has several labels, {cell}, but each input can have only one")
    names = table.class_names(place)
    if names is None or not cell.lstrip("-").isdigit():
        return cell
    if int(cell) >= len(names):
        raise table.error(line, f"its label is {cell}, but only {len(names)} classes are named")
    return names[int(cell)] if int(cell) >= 0 else ""


def is_results(table: Table) -> bool:
    """Ours, or the sample submission of a competition, whose labels are made up."""
    return {"risk", "verdict"} <= set(table.keys) or "submission" in table.path.name.lower()
