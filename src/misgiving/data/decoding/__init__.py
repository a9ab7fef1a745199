"""From files to tensors, one format a file."""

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

_FILES_TIMED_A_THREAD, _FILES_A_THREAD, _MOST_THREADS = 2, 8, 8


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
    content: Any  # an input, or the reason why there is none


Read = Callable[[Any], Iterable[tuple[float, Any]]]


def _pieces(row: int, source: Any, read: Read) -> Iterator[_Piece]:
    try:
        yield from (_Piece(row, start, x) for start, x in read(source))
    except DataError as error:
        yield _Piece(row, np.nan, str(error))


def _begun(pieces: Iterator[_Piece]) -> Iterator[_Piece]:
    """Asking for two finishes a file of one input, and reads only the start of a long recording."""
    return chain(list(islice(pieces, 2)), pieces)


def _all_pieces(chunk: Chunk, read: Read, are_long: bool) -> Iterator[_Piece]:
    """Threads help only where a decoder spends long outside Python's lock, so the way that was faster goes on."""
    sources = (_pieces(row, source, read) for row, source in enumerate(chunk.inputs))
    if are_long:
        yield from chain.from_iterable(sources)
        return
    threads = min(_MOST_THREADS, torch.get_num_threads())
    with ThreadPoolExecutor(threads) as pool:
        ways: list[Any] = [map, pool.map] if threads > 1 else [map]
        seconds = [0.0] * len(ways)
        while True:
            way = seconds.index(min(seconds))
            some = list(
                islice(sources, (_FILES_A_THREAD if seconds[way] else _FILES_TIMED_A_THREAD) * (threads if way else 1))
            )
            if not some:
                return
            start = perf_counter()
            begun = list(ways[way](_begun, some))
            seconds[way] = (perf_counter() - start) / len(some)
            yield from chain.from_iterable(begun)


def decode_each(
    chunk: Chunk, size: int, read: Read, stack: Callable[[list[Any]], Tensor], are_long: bool = False
) -> Iterator[Decoded]:
    """Batches of up to `size` results. `read` gives a source's inputs, with their start times or page numbers.

    Sources that `are_long` recordings are opened one after the other, since each holds a large block.
    """
    pieces = _all_pieces(chunk, read, are_long)
    while batch := list(islice(pieces, size)):
        rows, starts, contents = zip(*batch, strict=True)
        inputs = [x for x in contents if not isinstance(x, str)]
        problems = {place: text for place, text in enumerate(contents) if isinstance(text, str)}
        yield Decoded(list(rows), np.array(starts, float), stack(inputs) if inputs else torch.empty(0), problems)
