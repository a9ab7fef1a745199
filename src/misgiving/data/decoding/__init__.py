"""From files to tensors, one format a file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from misgiving.data.chunks import Chunk
from misgiving.errors import DataError


@dataclass
class Decoded:
    """`rows` name the chunk's row for each result: a recording gives several, with their `starts` in seconds.

    `inputs` are the results that could be used, and `problems` the reason for each place that could not.
    """

    rows: list[int]
    starts: np.ndarray
    inputs: Tensor
    problems: dict[int, str]


class _Piece(NamedTuple):
    row: int
    start: float
    content: Tensor | str


def decode_each(chunk: Chunk, size: int, read: Callable[[Any], Iterable[tuple[float, Tensor]]]) -> Iterator[Decoded]:
    """Batches of up to `size` results. `read` gives a source's inputs, with their start times."""

    def each() -> Iterator[_Piece]:
        for row, source in enumerate(chunk.inputs):
            try:
                yield from (_Piece(row, start, x) for start, x in read(source))
            except DataError as error:
                yield _Piece(row, np.nan, str(error))

    pieces = each()
    while batch := list(islice(pieces, size)):
        rows, starts, contents = zip(*batch, strict=True)
        inputs = [x for x in contents if isinstance(x, Tensor)]
        if len({x.shape for x in inputs}) > 1:
            raise DataError("The preprocessing must bring all inputs to one size: add a resize to it.")
        problems = {place: text for place, text in enumerate(contents) if isinstance(text, str)}
        yield Decoded(list(rows), np.array(starts, float), torch.stack(inputs) if inputs else torch.empty(0), problems)
