"""Keeps what a costly model computed for each input on disk, so that no later job computes it again."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from xxhash import xxh3_128_digest

from misgiving.features.extractor import Extractor
from misgiving.features.model_map import HEAD, ModelMap
from misgiving.features.outputs import Outputs
from misgiving.utils.batches import Inputs
from misgiving.utils.files import atomic

_ROWS_IN_A_FILE = 2048
_KEY = np.dtype("V16")

Columns = dict[str, Tensor]


def _keys(x: Tensor) -> list[bytes]:
    """Texts are padded with zeros, to a length that depends on their batch."""
    rows = (x.movedim(1, -1) if x.dim() == 4 else x).detach().cpu().contiguous().numpy()
    if x.dtype == torch.uint8:
        return [xxh3_128_digest(row.tobytes().rstrip(b"\0")) for row in rows]
    return [xxh3_128_digest(row.data) for row in rows]


class KeptRows:
    """Results by the content of their input. Files are only ever added, whole, so jobs can share the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._places: dict[bytes, tuple[Path, int]] = {}
        self._unsaved: dict[bytes, np.ndarray] = {}
        for file in sorted(folder.glob("*.npy")):
            try:
                self._index(file, np.load(file, "r")["key"])
            except ValueError, EOFError:  # cut off, as by a copy that was stopped; its rows are computed again
                continue

    def _index(self, file: Path, keys: np.ndarray) -> None:
        self._places |= {key: (file, row) for row, key in enumerate(keys.tolist())}

    def of(self, x: Tensor, compute: Callable[[list[int]], Columns]) -> Columns:
        """`compute` gets the numbers of those rows of `x` that have no result yet."""
        keys = _keys(x)
        new = {key: row for row, key in enumerate(keys) if key not in self._places and key not in self._unsaved}
        if new:
            columns = {name: values.numpy() for name, values in compute(list(new.values())).items()}
            fields = [(name, values.dtype, values.shape[1:]) for name, values in columns.items()]
            records = np.empty(len(new), [("key", _KEY), *fields])
            for name, values in {"key": np.array(list(new), _KEY), **columns}.items():
                records[name] = values
            self._unsaved |= zip(new, records, strict=True)
        records = self._read(keys)
        if len(self._unsaved) >= _ROWS_IN_A_FILE:
            self.save()
        return {name: torch.from_numpy(records[name].copy()) for name in (records.dtype.names or ())[1:]}

    def _read(self, keys: list[bytes]) -> np.ndarray:
        places = [self._places.get(key) for key in keys]
        files = {file: np.load(file, "r") for file in {place[0] for place in places if place}}
        return np.array(
            [
                files[place[0]][place[1]] if place else self._unsaved[key]
                for key, place in zip(keys, places, strict=True)
            ]
        )

    def save(self) -> None:
        if self._unsaved:
            file, records = self.folder / f"{secrets.token_hex(8)}.npy", np.array(list(self._unsaved.values()))
            with atomic(file) as path, path.open("wb") as opened:
                np.save(opened, records)
            self._index(file, records["key"])
            self._unsaved = {}


class KeepingExtractor(Extractor):
    """For a frozen `backbone` under a `head`. Only the head runs for an input that the backbone has met before."""

    def __init__(self, model: nn.Module, model_map: ModelMap, kept: KeptRows, witness: nn.Module | None = None) -> None:
        super().__init__(model, model_map, witness)
        self.kept = kept

    def _of_the_model(self, model: nn.Module, inputs: Inputs) -> Outputs:
        assert isinstance(inputs, Tensor)
        columns = self.columns(inputs)
        outputs = self.read_belief(model.get_submodule("head")(self.on_device(columns[HEAD])), len(inputs))
        textures, layouts = (
            {name: columns[f"{summary}/{name}"] for name in self.map.convolutions} for summary in ("texture", "layout")
        )
        return replace(outputs, features={HEAD: columns[HEAD]}, textures=textures, layouts=layouts)

    def columns(self, x: Tensor) -> Columns:
        """The backbone's features, and the summaries of its convolutions."""
        return self.kept.of(x, lambda rows: self._computed(x[rows]))

    def _computed(self, x: Tensor) -> Columns:
        with torch.no_grad(), self.replica() as model:
            outputs = super()._of_the_model(model, x)
        textures = {f"texture/{name}": values for name, values in outputs.textures.items()}
        return {HEAD: outputs.embedding} | textures | {f"layout/{name}": x for name, x in outputs.layouts.items()}
