"""How files become a monitor's inputs, and how its results name them."""

from typing import Any

import numpy as np

from misgiving.data.chunks import Chunk
from misgiving.data.decoding.tones import Tones
from misgiving.inputs import CustomInputs, InputKind
from misgiving.inputs.images import TransformedImages
from misgiving.monitor import Monitor

Columns = dict[str, np.ndarray]


def file_kind(monitor: Monitor, preprocessing: Any) -> InputKind | None:
    """The kind that files are decoded to. It is None where only a `preprocessing` could say, and there is none."""
    kind = monitor.kind
    if kind is None or isinstance(preprocessing, InputKind):
        return kind and preprocessing
    if callable(preprocessing) and not kind.lines_are_inputs:
        return TransformedImages(kind.shape, getattr(kind, "tones", Tones()), transform=preprocessing)
    return None if isinstance(kind, CustomInputs) or getattr(kind, "normalisation", None) else kind


def identify(kind: InputKind, chunk: Chunk, rows: list[int], starts: np.ndarray) -> Columns:
    """The columns that come before the results."""
    ids = [chunk.ids[row] for row in rows]
    if kind.timed:
        return {"id": np.array(ids, object), "start": starts.round(6)}
    names = {"id": list(map(kind.input_id, ids, starts.tolist(), strict=True)), **kind.shown(chunk, rows)}
    return {title: np.array(values, object) for title, values in names.items()}
