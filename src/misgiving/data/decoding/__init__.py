"""From a chunk of files to batches of tensors."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from misgiving.data.chunks import Chunk, rows_at_once
from misgiving.data.decoding.images import open_image
from misgiving.data.decoding.signals import cut
from misgiving.errors import DataError
from misgiving.forms import Form, Waveforms
from misgiving.preprocessing import conform, find_unusable, to_bytes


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


def _batches(chunk: Chunk, size: int, read: Callable[[Any], Iterable[tuple[float, Tensor]]]) -> Iterator[Decoded]:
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
            raise DataError("The preprocessing must bring all images to one size: add a resize to it.")
        problems = {place: text for place, text in enumerate(contents) if isinstance(text, str)}
        yield Decoded(list(rows), np.array(starts, float), torch.stack(inputs) if inputs else torch.empty(0), problems)


def _checked(images: Tensor, shape: tuple[int, ...]) -> Iterator[Decoded]:
    size = rows_at_once(shape)
    for first, batch in zip(range(0, len(images), size), images.split(size), strict=True):
        problems = find_unusable(batch)
        usable = batch[[row for row in range(len(batch)) if row not in problems]] if problems else batch
        yield Decoded([*range(first, first + len(batch))], np.zeros(len(batch)), conform(usable, shape), problems)


def decode(chunk: Chunk, form: Form, in_time_order: bool = False) -> Iterator[Decoded]:
    """Decode for a network that takes this `form`."""
    size = rows_at_once(form.shape)
    if isinstance(form, Waveforms):
        return _batches(chunk, size, lambda file: ((t, torch.from_numpy(x)) for t, x in cut(file, form, in_time_order)))
    if isinstance(chunk.inputs, Tensor):
        return _checked(chunk.inputs, form.shape)
    return _batches(chunk, size, lambda file: [(0, conform(open_image(file).unsqueeze(0), form.shape)[0])])


def decode_with(chunk: Chunk, transform: Callable[[Image.Image], Tensor], shape: tuple[int, ...]) -> Iterator[Decoded]:
    """Decode for a user's own network, whose `transform` turns a grey or an RGB image into `shape`."""
    channels = 3 if len(shape) == 3 and shape[0] > 1 else 1

    def read(source: Any) -> Iterator[tuple[float, Tensor]]:
        image = (source if isinstance(source, Tensor) else open_image(source)).unsqueeze(0)
        for problem in find_unusable(image).values():
            raise DataError(problem)
        pixels = conform(to_bytes(image), (channels, *image.shape[2:]))[0]
        yield 0, transform(Image.fromarray(pixels.permute(1, 2, 0).squeeze(2).contiguous().numpy()))

    return _batches(chunk, rows_at_once(shape), read)
