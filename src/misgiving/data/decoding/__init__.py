"""From files to tensors, one format a file."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from misgiving.data.chunks import Chunk
from misgiving.errors import DataError

_FILES_TIMED, _SECONDS_WORTH_A_THREAD, _MOST_THREADS = 3, 4e-4, 8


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


Read = Callable[[Any], Iterable[tuple[float, Tensor]]]


def _pieces(row: int, source: Any, read: Read) -> Iterator[_Piece]:
    try:
        yield from (_Piece(row, start, x) for start, x in read(source))
    except DataError as error:
        yield _Piece(row, np.nan, str(error))


def _begun(pieces: Iterator[_Piece]) -> Iterator[_Piece]:
    """Asking for two finishes a file of one input, and reads only the start of a long recording."""
    return chain(list(islice(pieces, 2)), pieces)


def _all_pieces(chunk: Chunk, read: Read) -> Iterator[_Piece]:
    """Decoders let go of Python's lock, so threads pay for files that take long enough."""
    sources = (_pieces(row, source, read) for row, source in enumerate(chunk.inputs))
    seconds = []
    for pieces in islice(sources, _FILES_TIMED):
        start, begun = perf_counter(), _begun(pieces)
        seconds.append(perf_counter() - start)
        yield from begun
    threads = min(_MOST_THREADS, torch.get_num_threads())
    if threads == 1 or len(chunk.inputs) <= _FILES_TIMED or min(seconds) < _SECONDS_WORTH_A_THREAD:
        yield from chain.from_iterable(sources)
        return
    with ThreadPoolExecutor(threads) as pool:
        waiting = deque(pool.submit(_begun, pieces) for pieces in islice(sources, 2 * threads))
        while waiting:
            waiting.extend(pool.submit(_begun, pieces) for pieces in islice(sources, 1))
            yield from waiting.popleft().result()


def decode_each(chunk: Chunk, size: int, read: Read, stack: Callable[[list[Tensor]], Tensor]) -> Iterator[Decoded]:
    """Batches of up to `size` results. `read` gives a source's inputs, with their start times or page numbers."""
    pieces = _all_pieces(chunk, read)
    while batch := list(islice(pieces, size)):
        rows, starts, contents = zip(*batch, strict=True)
        inputs = [x for x in contents if isinstance(x, Tensor)]
        problems = {place: text for place, text in enumerate(contents) if isinstance(text, str)}
        yield Decoded(list(rows), np.array(starts, float), stack(inputs) if inputs else torch.empty(0), problems)
