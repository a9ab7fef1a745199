"""Looks at some of the training data, to choose the form that the model will take."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from misgiving.data.chunks import Part
from misgiving.data.decoding.images import open_image
from misgiving.data.decoding.signals import open_signal
from misgiving.data.settings import DataSettings
from misgiving.errors import ConfigError, DataError
from misgiving.forms import SHORTEST_CLIP_SECONDS, Form, Pictures, Waveforms

MAX_DEFAULT_SIDE, MAX_SIDE = 224, 2048
MAX_SIGNAL_VALUES = 1 << 24
_LOOKED_AT, _ROWS_LOOKED_INTO = 256, 32_768
_HIGHEST_DEFAULT_RATE = {"audio": 16_000, "eeg": 256}
_LONGEST_DEFAULT_CLIP, _EEG_WINDOW = 10.0, 5.0


def _spread(part: Part) -> Iterator[tuple[str, Any]]:
    """Files from all over a folder; but of a table or an array, only from as far as is quick to read."""
    reach, seen = part.size, 0
    for chunk in part.chunks():
        reach = reach if isinstance(chunk.inputs[0], Path) else min(reach, _ROWS_LOOKED_INTO)
        step = max(1, reach // _LOOKED_AT)
        yield from zip(chunk.ids[-seen % step :: step], chunk.inputs[-seen % step :: step], strict=True)
        if (seen := seen + len(chunk.ids)) >= reach:
            return


def _pictures(part: Part, size: int | list[int] | None) -> Pictures:
    """The commonest size; in colour if any image has colour."""
    sizes, colour = Counter[tuple[int, ...]](), False
    for _, image in _spread(part):
        with suppress(DataError):  # `collect` names the file
            pixels = image if isinstance(image, Tensor) else open_image(image)
            sizes[tuple(pixels.shape[1:])] += 1
            colour = colour or (len(pixels) >= 3 and bool((pixels[:3] != pixels[:1]).any()))
    if not sizes:
        raise DataError(f"{part.origin} holds no readable image.")
    if size is None:
        usual = sizes.most_common(1)[0][0]
        sides = [max(1, round(side * min(1, MAX_DEFAULT_SIDE / max(usual)))) for side in usual]
    else:
        sides = size if isinstance(size, list) else [size, size]
        if len(sides) != 2 or not all(isinstance(side, int) and 0 < side <= MAX_SIDE for side in sides):
            raise ConfigError(f"data.size must be a side or [height,width], up to {MAX_SIDE:,} pixels, not {size}.")
    return Pictures((3 if colour else 1, *sides))


def _waveforms(part: Part, settings: DataSettings) -> Waveforms:
    """The commonest rate, and the first recording's channels. A clip's length is one that 95% of them fit into."""
    kind, recordings = settings.kind, []
    for name, source in _spread(part):
        try:
            with open_signal(source, kind, settings.channels) as recording:
                recordings.append(recording)
        except DataError as error:
            raise DataError(f"{part.origin}, input {name}: {error}.") from error
    if not recordings:
        raise DataError(f"{part.origin} is empty.")
    usual_rate = Counter(max(recording.rates) for recording in recordings).most_common(1)[0][0]
    rate = settings.sample_rate or min(usual_rate, _HIGHEST_DEFAULT_RATE[kind])
    lengths = [recording.seconds for recording in recordings]
    if kind == "audio":
        seconds = min(
            _LONGEST_DEFAULT_CLIP, max(SHORTEST_CLIP_SECONDS, math.ceil(10 * np.quantile(lengths, 0.95)) / 10)
        )
    else:
        seconds = min(_EEG_WINDOW, float(np.median(lengths)))
    shape = len(recordings[0].rates), round((settings.seconds or seconds) * rate)
    if math.prod(shape) > MAX_SIGNAL_VALUES:
        raise ConfigError(f"An input of {shape[0]} × {shape[1]:,} samples is over the limit of {MAX_SIGNAL_VALUES:,}.")
    if kind == "eeg" and settings.channels and len(settings.channels) != shape[0]:
        raise ConfigError(f"data.channels has {len(settings.channels)} names, but {part.origin} names none of its own.")
    return Waveforms(kind, shape, float(rate), (settings.channels or recordings[0].channels) if kind == "eeg" else None)


def choose_form(part: Part, settings: DataSettings) -> Form:
    return _pictures(part, settings.size) if settings.kind == "images" else _waveforms(part, settings)
