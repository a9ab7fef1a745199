"""Tables whose rows are the inputs: a column of text, and perhaps labels, splits and further columns."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from misgiving.data.chunks import CHUNK_ROWS, UNSPLIT, Chunk, Part
from misgiving.data.readers import columns
from misgiving.data.readers.layout import ids_of
from misgiving.data.readers.shards import by_split
from misgiving.data.readers.tables import Table, find_header
from misgiving.data.settings import DataSettings


@dataclass(frozen=True)
class TextTable:
    """A table with the places of its columns."""

    table: Table
    text: int
    label: int | None
    split: int | None

    @classmethod
    def of(cls, path: Path, settings: DataSettings, labelled: bool = True) -> TextTable | None:
        texts = columns.flat(columns.TEXTS, settings.text_column)
        known = texts | columns.flat(columns.LABELS, settings.label_column) | {"id", "split"}
        if not (
            table := find_header(path, lambda keys: len(known.intersection(keys)) * bool(texts.intersection(keys)))
        ):
            return None
        text = columns.find(table, columns.TEXTS, settings.text_column, "data.text_column")
        label = columns.find(table, columns.LABELS, settings.label_column, "data.label_column") if labelled else None
        assert text is not None
        return cls(table, text, label, columns.find_split(table))

    def rows(self, split: str | None) -> Iterator[tuple[int, int, list[str]]]:
        """With their numbers from 0 and their lines. A `split` chooses among them by their own column.

        Without one they are being scored, and a lone column keeps its empty cells, or the rows would shift.
        """
        for number, (line, cells) in enumerate(self.table.rows(every=split is None and len(self.table.titles) == 1)):
            if split is None or self.split is None or columns.split_in(self.table, line, cells[self.split]) == split:
                yield number, line, cells

    def chunks(self, split: str | None, prefix: str, labelled: bool) -> Iterator[Chunk]:
        rows, table = self.rows(split), self.table
        further = table.further_columns(self.text, self.label, self.split)
        id_place = further.pop("id", None)
        while some := list(islice(rows, CHUNK_ROWS)):
            ids = [
                f"{prefix}{n}" if id_place is None or not cells[id_place] else cells[id_place] for n, _, cells in some
            ]
            labels = None
            if labelled and self.label is not None:
                labels = np.array(
                    [columns.label_in(table, self.label, line, cells[self.label]) for _, line, cells in some]
                )
            # As objects, because NumPy would pad each cell to the longest.
            values = {key: np.array([cells[place] for *_, cells in some], object) for key, place in further.items()}
            yield Chunk(ids, [cells[self.text] for *_, cells in some], labels, values)


def agreed(sources: list[TextTable], settings: DataSettings) -> list[TextTable]:
    texts = columns.agreed([(s.table, s.text) for s in sources], settings.text_column, "data.text_column")
    labels = columns.agreed([(s.table, s.label) for s in sources], settings.label_column, "data.label_column")
    return [
        replace(source, label=label)
        for source, text, label in zip(sources, texts, labels, strict=True)
        if text is not None
    ]


def read(root: Path, tables: list[TextTable], labelled: bool) -> dict[str, Part]:
    """Unless they are to be `labelled`, all rows form one part, in their order."""
    paths = [source.table.path for source in tables]
    split_of = {path: split for split, shards in by_split(root, paths).items() for path in shards} if labelled else {}
    members, sizes = defaultdict[str, list[tuple[TextTable, str | None, str]]](list), Counter[str]()
    for source, name in zip(tables, ids_of(root, paths), strict=True):
        prefix = f"{name}/" if len(tables) > 1 else ""
        if labelled and source.split is not None:
            counts = Counter(
                columns.split_in(source.table, line, cells[source.split]) for line, cells in source.table.rows()
            )
        else:
            counts = Counter({split_of.get(source.table.path, UNSPLIT): sum(1 for _ in source.rows(None))})
        sizes += counts
        for split in counts:
            members[split].append((source, split if labelled else None, prefix))

    def part(split: str) -> Part:
        first = members[split][0][0]
        names = first.table.class_names(first.label)
        origin = str(first.table.path if len(members[split]) == 1 else root)
        return Part(
            origin,
            sizes[split],
            lambda: (
                chunk for source, chosen, prefix in members[split] for chunk in source.chunks(chosen, prefix, labelled)
            ),
            names,
            labelled_by="" if first.label is None else f"the column {first.table.titles[first.label]}",
        )

    return {split: part(split) for split in members}
