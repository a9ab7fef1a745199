"""From what a request holds to a monitor's inputs. A name in a request is only ever a label."""

import io
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field

from misgiving.data.chunks import Chunk
from misgiving.data.decoding import Decoded
from misgiving.errors import DataError
from misgiving.features.outputs import Outputs
from misgiving.inputs import CustomInputs, Images, InputKind, Text
from misgiving.monitor import Monitor
from misgiving.serving.files import Columns, identify
from misgiving.utils.batches import as_tensor, count_of

_MOST_VALUES = 1 << 27  # of one request, once decoded


class TooLargeError(DataError):
    """A request is past a stated limit."""


class Body(BaseModel):
    """`inputs` are texts, or arrays as nested lists; for a model with named inputs, an object of such lists."""

    model_config = ConfigDict(extra="forbid")

    inputs: list[Any] | dict[str, list[Any]] = Field(examples=[["Where is my refund?"]])
    ids: list[str] | None = None
    sample_rate: float | None = Field(default=None, ge=1, le=1e6, description="Of signals, in Hz")


@dataclass
class Piece:
    """Inputs that the monitor takes at once. `problems` are the reasons for further rows that gave no input."""

    names: Columns
    inputs: Any
    problems: dict[int, str] = field(default_factory=dict)
    sample_rate: float | None = None

    def __len__(self) -> int:
        return len(self.names["id"])


def check_count(count: int, most: int) -> None:
    if count > most:
        raise TooLargeError(f"A request may hold up to {most:,} inputs, counting each page or window of a file.")


def _pieces(kind: InputKind, chunk: Chunk, decoding: Iterator[Decoded], most: int) -> list[Piece]:
    pieces, values = list[Piece](), 0
    for decoded in decoding:
        pieces.append(Piece(identify(kind, chunk, decoded.rows, decoded.starts), decoded.inputs, decoded.problems))
        check_count(sum(map(len, pieces)), most)
        if (values := values + decoded.inputs.numel()) > _MOST_VALUES:
            raise TooLargeError(f"The inputs of a request may have up to {_MOST_VALUES:,} values once decoded.")
    return pieces


def _as_text(content: bytes) -> str | None:
    try:
        return None if b"\0" in content else content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None


def from_files(kind: InputKind, files: list[tuple[str, bytes]], in_time_order: bool, most: int) -> list[Piece]:
    """`files` are names and contents."""
    ids = [name for name, _ in files]
    if kind.lines_are_inputs:
        texts = [_as_text(content) for _, content in files]
        return _from_texts(kind, [io.BytesIO() if text is None else text for text in texts], ids, most)
    if not kind.windowed:
        chunk = Chunk(ids, [io.BytesIO(content) for _, content in files])
        return _pieces(kind, chunk, kind.decode(chunk, in_time_order), most)
    with tempfile.TemporaryDirectory() as folder:  # the reader of EDF files maps them into memory
        paths = [Path(folder) / f"{place}.edf" for place in range(len(files))]
        for path, (_, content) in zip(paths, files, strict=True):
            path.write_bytes(content)
        return _pieces(kind, chunk := Chunk(ids, paths), kind.decode(chunk, in_time_order), most)


def _from_texts(kind: InputKind, texts: list[Any], ids: list[str], most: int) -> list[Piece]:
    chunk = Chunk(ids, texts)
    return _pieces(kind, chunk, kind.decode(chunk), most)


def _array(values: Any, are_images: bool = False) -> Any:
    """JSON has only one kind of number, so whole ones from 0 to 255 are an image's bytes, unless none exceeds 1."""
    if values and all(isinstance(value, str) for value in values):
        return values
    x = as_tensor(values)
    if x.is_floating_point():
        return x.float()
    if are_images and x.numel() and 0 <= x.min() <= x.max() <= 255:
        return x.to(torch.uint8) if x.max() > 1 else x.float()
    return x


def from_json(monitor: Monitor, body: Body, most: int) -> list[Piece]:
    kind, given = monitor.kind, body.inputs
    check_count(count := max(map(len, given.values()), default=0) if isinstance(given, dict) else len(given), most)
    ids = body.ids or [str(number) for number in range(1, count + 1)]
    if len(ids) != count:
        raise DataError(f"There are {len(ids)} ids for {count} inputs.")
    if not count:
        return []
    if isinstance(kind, Text) and isinstance(given, list):
        return _from_texts(kind, given, ids, most)
    if kind is None:
        if not isinstance(given, dict) or set(given) != {"embeddings", "logits"}:
            raise DataError('This monitor takes {"inputs": {"embeddings": [...], "logits": [...]}}.')
        return [Piece({"id": np.array(ids, object)}, Outputs.of(given["embeddings"], given["logits"]))]
    if isinstance(given, dict) and not isinstance(kind, CustomInputs):
        raise DataError(f"This monitor takes {kind}, as a list.")
    inputs: Any = (
        {name: _array(values) for name, values in given.items()}
        if isinstance(given, dict)
        else _array(given, isinstance(kind, Images))
    )
    if isinstance(inputs, dict) and all(name.isdecimal() for name in inputs):
        inputs = tuple(inputs[name] for name in sorted(inputs, key=int))
    if count_of(kind.admit(inputs, body.sample_rate)[0]) != count:
        raise DataError("inputs must be a list with one entry for each input, even if there is only one.")
    names = identify(kind, Chunk(ids, []), list(range(count)), np.zeros(count))
    return [Piece(names, inputs, sample_rate=body.sample_rate)]
