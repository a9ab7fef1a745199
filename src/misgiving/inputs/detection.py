"""Tells from a user's files which kind of input they hold."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from misgiving.data.readers import columns, folder, label_tables, tables
from misgiving.data.readers.label_tables import FileIndex, FileTable
from misgiving.data.settings import DataSettings
from misgiving.errors import DataError
from misgiving.inputs.base import InputKind

_FILES_LOOKED_AT = 5000
_FEWEST_FOR_A_DATA_SET = 6  # fewer are a figure or a read-me beside the data

Kinds = Sequence[type[InputKind]]


def kind_at(path: Path, kinds: Kinds, settings: DataSettings) -> type[InputKind]:
    """What most files at `path` are; failing that, what a table or an array there holds. Earlier kinds win a tie."""
    path = path.expanduser()
    files = list(islice(folder.walk(path), _FILES_LOOKED_AT)) if path.is_dir() else [path]
    if tables.is_table(path) and (kind := _listed_in(path, kinds, settings)):
        return kind
    counts = Counter({kind: len(kind.files_among(files)) for kind in kinds})
    # Annotations or transcripts can stand beside each image or clip, so they must clearly outnumber those.
    enough = max(_FEWEST_FOR_A_DATA_SET, max(counts.values()) / 4)
    if found := next(
        (kind for kind in kinds if counts[kind] >= enough and counts[kind] >= _rivals(counts, kind)), None
    ):
        return found
    held = (kind for kind in kinds for file in files if file.is_file() and kind.is_held_by(file))
    return next(held, counts.most_common(1)[0][0])


def _rivals(counts: Counter[type[InputKind]], kind: type[InputKind]) -> int:
    return max(count for other, count in counts.items() if not other.lines_are_inputs or other is kind)


def _listed_in(table: Path, kinds: Kinds, settings: DataSettings) -> type[InputKind] | None:
    """The kind of the files that a table names."""
    texts = columns.flat(columns.TEXTS, settings.text_column)
    with suppress(DataError):  # reading the data names the cause
        if label_tables.header_with_files(table, settings):
            files = label_tables.files_around(table, settings)
            for kind in kinds:
                index = FileIndex(kind.files_among(files))
                found = FileTable.of(table, index, settings, labelled=False)
                if found and (found.share_found > 0.5 or texts.isdisjoint(found.table.keys)):
                    return kind
    return None
