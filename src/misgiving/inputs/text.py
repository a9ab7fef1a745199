"""Texts of any length, which a network gets as rows of UTF-8 bytes."""

import random
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from misgiving.data.chunks import Chunk, Part
from misgiving.data.readers import columns, tables, text_tables
from misgiving.data.readers.found_files import Listing
from misgiving.data.readers.text_tables import TextTable
from misgiving.data.settings import DataSettings
from misgiving.errors import DataError
from misgiving.inputs import text_corruptions
from misgiving.inputs.base import InputKind, Problems, refuse_sample_rate
from misgiving.inputs.samples import is_sample
from misgiving.utils.console import listing

MAX_CHARACTERS = 100_000
_SHOWN_CHARACTERS = 300
_EMPTY = "the text is empty"


def encoded(text: str) -> Tensor:
    """Zeros pad a batch, so a text holds none."""
    if len(text) > MAX_CHARACTERS:
        raise DataError(f"the text is too long: the limit is {MAX_CHARACTERS:,} characters")
    plain = unicodedata.normalize("NFC", text.replace("\0", " ").replace("\xa0", " ").replace("\r\n", "\n").strip())
    return torch.from_numpy(np.frombuffer(bytearray(plain.encode(errors="replace")), np.uint8))


def stacked(rows: list[Tensor]) -> Tensor:
    batch = np.zeros((len(rows), max([1, *map(len, rows)])), np.uint8)
    for target, row in zip(batch, rows, strict=True):
        target[: len(row)] = row.numpy()
    return torch.from_numpy(batch)


def texts_in(x: Tensor) -> list[str]:
    return [row.tobytes().rstrip(b"\0").decode(errors="replace") for row in x.cpu().numpy()]


def _on_batch(change: Callable[[str, float, random.Random], str], x: Tensor, strength: float) -> Tensor:
    generator = random.Random(int(torch.randint(2**31, ())))
    return stacked([encoded(change(text, strength, generator)[:MAX_CHARACTERS]) for text in texts_in(x)])


@dataclass(frozen=True)
class Text(InputKind):
    """It has no shape: each batch is as wide as its longest text."""

    name = "text"
    suffixes = (".txt",)
    expected_files = "text files or tables with a column of text (data.text_column can name it)"
    labels_come_from = "class folders or a column of labels, which data.label_column can name"
    networks = ("ngrams",)
    corruptions = {  # noqa: RUF012
        name: (partial(_on_batch, change), strengths)
        for name, (change, strengths) in text_corruptions.CORRUPTIONS.items()
    }
    continuous = False
    lines_are_inputs = True

    def __str__(self) -> str:
        return "texts"

    @classmethod
    def from_data(cls, part: Part, settings: DataSettings) -> Self:
        return cls(())

    @classmethod
    def is_held_by(cls, file: Path) -> bool:
        """Any table that no other kind claims, since a setting may name its column of text."""
        return file.suffix.lower() in tables.SUFFIXES

    @classmethod
    def read_own_layout(cls, found: Listing) -> dict[str, Part]:
        sources = [
            source for _, source in found.usable_tables(lambda file: TextTable.of(file, found.settings, found.labelled))
        ]
        if found.path.is_dir():
            sources = [source for source in sources if not columns.is_results(source.table)]
        if found.purpose != "shift":  # another site's table may have the usual names
            sources = text_tables.agreed(sources, found.settings)
        if found.purpose == "training" and sources and all(source.label is None for source in sources):
            if found.path.is_dir() and cls.files_among(found.files)[len(sources) + 1 :]:
                return {}  # beside class folders
            table = sources[0].table
            raise DataError(
                f"{table.path} has no known column of labels. Name it as data.label_column. "
                f"The columns: {listing(table.titles)}."
            )
        if found.purpose == "training":  # a test set without labels is named; any other such table is a stray file
            sources = [
                source for source in sources if source.label is not None or "test" in source.table.path.name.lower()
            ]
        found.take([source.table.path for source in sources])
        return text_tables.read(found.path, sources, found.labelled) if sources else {}

    def read(self, source: Any) -> Tensor:
        if isinstance(source, str):
            return encoded(source)
        if not isinstance(source, Path):
            raise DataError("it is no text")
        try:
            with source.open(encoding="utf-8-sig") as file:
                text = file.read(MAX_CHARACTERS + 1)
        except UnicodeDecodeError as error:
            raise DataError("unreadable file: it is not UTF-8") from error
        except OSError as error:
            raise DataError(f"unreadable file: {error.strerror}") from error
        if "\0" in text:
            raise DataError("unreadable file: it is not UTF-8")
        return encoded(text)

    def stack(self, inputs: list[Tensor]) -> Tensor:
        return stacked(inputs)

    def blank(self, decoded: Tensor) -> Problems:
        return dict.fromkeys((decoded[:, 0] == 0).nonzero()[:, 0].tolist(), _EMPTY)

    def shown(self, chunk: Chunk, rows: list[int]) -> dict[str, list[str]]:
        texts = [chunk.inputs[row] for row in rows]
        return {"text": [_shortened(text) if isinstance(text, str) else "" for text in texts]}

    def is_single(self, item: Any) -> bool:
        return isinstance(item, str) or (isinstance(item, tuple) and is_sample(item))

    def admit(self, batch: Any, sample_rate: float | None = None) -> tuple[Tensor, Problems]:
        """From one text, or any sequence of them. None and NaN, as a table has for an empty cell, are empty texts."""
        refuse_sample_rate(sample_rate)
        if isinstance(batch, Tensor) and batch.dtype == torch.uint8 and batch.dim() == 2:
            return batch, self.blank(batch)
        if isinstance(batch, dict | Tensor) or getattr(batch, "ndim", 1) != 1:
            raise DataError(f"The model takes a list of texts, not a {type(batch).__name__}.")
        rows, problems = [], Problems()
        for row, text in enumerate([batch] if isinstance(batch, str) else batch):
            try:
                rows.append(encoded(_as_text(text)))
            except DataError as error:
                rows.append(encoded(""))
                problems[row] = str(error)
        x = stacked(rows)
        return x, self.blank(x) | problems

    def problems(self, x: Tensor) -> Problems:
        return self.blank(x)

    def for_network(self, decoded: Tensor) -> Tensor:
        return decoded

    def stress(self, x: Tensor, generator: torch.Generator) -> list[Tensor]:
        return []

    def pictures(self, decoded: Tensor) -> np.ndarray:
        """The texts themselves."""
        return np.array([_shortened(text) for text in texts_in(decoded)])


def _as_text(value: Any) -> str:
    if not isinstance(value, str | float | None) and type(value).__name__ != "NAType":
        raise DataError(f"it is a {type(value).__name__}, and no text")
    return value if isinstance(value, str) else ""


def _shortened(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 1] + "…"
