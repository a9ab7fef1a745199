"""All that the package needs to know of a kind of input."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from misgiving.data.chunks import SUBFOLDER, Chunk, Part, rows_at_once
from misgiving.data.decoding import Decoded, decode_each
from misgiving.data.examples import LeftOut
from misgiving.data.readers import folder, npz
from misgiving.data.readers.found_files import Listing
from misgiving.data.settings import DataSettings
from misgiving.errors import ConfigError, DataError
from misgiving.inputs.augmentation import Augmentation
from misgiving.inputs.batch_format import BatchFormat
from misgiving.inputs.samples import is_sample
from misgiving.inputs.stress import stressed_versions
from misgiving.utils.batches import Inputs, as_tensor, find_not_finite

Corruption = tuple[Callable[[Tensor, float], Tensor], Sequence[float]]  # a change of a batch, and five strengths
Problems = dict[int, str]  # why each of these rows cannot be used


@dataclass(frozen=True)
class InputKind:
    """The class is a kind, such as images. An instance is what one model takes, such as grey images of 28 × 28 pixels.

    A bundle stores the fields. A new kind needs `name`, `suffixes`, `from_data` and `read`; the other defaults suit
    arrays of real numbers. `shape` is that of one input, channels first.
    """

    shape: tuple[int, ...]

    name: ClassVar[str]
    suffixes: ClassVar[Collection[str]] = ()  # of its files, in lower case
    expected_files: ClassVar[str] = "files of this kind"
    networks: ClassVar[Sequence[str]] = ("mlp",)  # the built-in ones that take it, the default first
    corruptions: ClassVar[Mapping[str, Corruption]] = {}
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # an attack stays within them
    continuous: ClassVar[bool] = True  # so noise, attacks and ODIN apply
    labels_come_from: ClassVar[str] = "class folders, a table with a column of labels, or an array y"
    if_mostly_blank: ClassVar[str] = ""  # advice
    lines_are_inputs: ClassVar[bool] = False  # on stdin, where they are otherwise paths
    subfolders_may_be_classes: ClassVar[bool] = True  # if the same ones recur under every top folder
    group_title: ClassVar[str] = SUBFOLDER  # what a folder inside a class folder stands for
    timed: ClassVar[bool] = False  # results have a start time
    windowed: ClassVar[bool] = False  # in training too, one file gives many inputs

    def __str__(self) -> str:
        return f"{self.name} of shape {' × '.join(map(str, self.shape))}"

    @classmethod
    def family(cls) -> str:
        """The recipes choose their values by it."""
        return cls.name

    def as_stored(self) -> InputKind:
        """Without anything that a bundle cannot hold."""
        return self

    # Finding the data

    @classmethod
    def from_data(cls, part: Part, settings: DataSettings) -> Self:
        """What a model for this training data should take. `part.sample()` gives some of its files."""
        raise ConfigError(f"Inputs of the kind {cls.name} cannot be read from files.")

    @classmethod
    def is_held_by(cls, file: Path) -> bool:
        """Whether a table or an array holds this kind."""
        return False

    @classmethod
    def files_among(cls, files: list[Path]) -> list[Path]:
        return folder.only(cls.suffixes, files)

    @classmethod
    def read_own_layout(cls, found: Listing) -> dict[str, Part]:
        """The splits, if the files are laid out in a way that only this kind has."""
        return {}

    @classmethod
    def array_reader(cls, key: str, arrays: npz.Arrays) -> Callable[[np.ndarray], Any]:
        """The function that turns rows of an array into a chunk's inputs."""
        return torch.from_numpy

    @classmethod
    def patient_in(cls, file: Path) -> str:
        """If the file itself tells."""
        return ""

    @classmethod
    def group_in(cls, input_id: str) -> str:
        """The group, if the name of a file tells it."""
        return ""

    # Decoding

    def read(self, source: Any) -> Tensor:
        """One input from a path or an open file. Raises DataError with the reason if it cannot be read."""
        raise ConfigError(f"Inputs of the kind {self.name} cannot be read from files.")

    def pieces(self, source: Any, in_time_order: bool) -> Iterable[tuple[float, Any]]:
        """All inputs in a file, with their start times if they are `timed`, and otherwise their page numbers."""
        return [(0, source if isinstance(source, Tensor) else self.read(source))]

    def decode(self, chunk: Chunk, in_time_order: bool = False) -> Iterator[Decoded]:
        read, are_long = (
            partial(self.pieces, in_time_order=in_time_order),
            self.windowed or (self.timed and in_time_order),
        )
        return decode_each(chunk, rows_at_once(self.shape), read, self.stack, are_long)

    def stack(self, inputs: list[Any]) -> Tensor:
        if len({x.shape for x in inputs}) > 1:
            raise DataError("The preprocessing must bring all inputs to one size: add a resize to it.")
        return torch.stack(inputs)

    def input_id(self, source_id: str, start: float) -> str:
        """In training. `start` is what `pieces` gave."""
        return source_id

    def shown(self, chunk: Chunk, rows: list[int]) -> dict[str, list[str]]:
        """Further columns that help to recognise these rows among the results."""
        return {}

    def without_inputs(self, chunk: Chunk) -> dict[int, LeftOut]:
        """The rows that can give no input, and that training passes over."""
        return {}

    def blank(self, decoded: Tensor) -> Problems:
        """The inputs that hold nothing to learn from, and that training leaves out."""
        return {}

    def with_channels(self, names: list[str]) -> Self:
        raise ConfigError("--channels is for an EEG model, and needs one name for each of its channels.")

    # Checks and preprocessing

    @property
    def batch_format(self) -> BatchFormat:
        return BatchFormat()

    def rows_by_length(self, batch: Any) -> list[list[int]]:
        """The rows of a list of inputs that can be stacked, if this kind does not bring them to one size itself."""
        return []

    def is_single(self, item: Any) -> bool:
        """Whether an item of a list or a data set is one input, and not a batch."""
        return is_sample(item) if isinstance(item, tuple | list) else self.is_one(tuple(np.shape(item)))

    def is_one(self, shape: tuple[int, ...]) -> bool:
        return shape == self.shape

    def admit(self, batch: Any, sample_rate: float | None = None) -> tuple[Inputs, Problems]:
        """The model's inputs from what a user gave to `assess`."""
        refuse_sample_rate(sample_rate)
        x = self.for_network(as_tensor(batch).reshape(-1, *self.shape))
        return x, self.problems(x)

    def problems(self, x: Tensor) -> Problems:
        """Those of a network's inputs that `admit` would turn away."""
        return find_not_finite(x)

    def for_network(self, decoded: Tensor) -> Tensor:
        return decoded.float().contiguous()

    def for_cache(self, x: Tensor) -> Tensor:
        """The inverse of `for_network`."""
        return x

    def network_options(self) -> dict[str, Any]:
        """What a built-in network must know besides the shape."""
        return {}

    # Changing inputs

    def augment(self, decoded: Tensor, settings: Augmentation, generator: torch.Generator) -> Tensor:
        return decoded

    def stress(self, x: Tensor, generator: torch.Generator) -> list[Tensor]:
        """Harder versions of a batch with the same labels, so that `risk` has errors to learn from."""
        return stressed_versions(x, generator) if x.dim() in (3, 4) else []

    def controls(self) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
        """Changes of one input that no detector should notice."""
        return {}

    def value_range(self, x: Tensor) -> Tensor | float:
        """The unit of noise and attacks: by default each input's own range from trough to peak."""
        axes = tuple(range(1, x.dim()))
        return x.amax(axes, True) - x.amin(axes, True)

    def without_offset(self, x: Tensor) -> Tensor:
        """What counts as signal in a signal-to-noise ratio."""
        return x

    def pictures(self, decoded: Tensor) -> np.ndarray | None:
        """N×H×W×C bytes, or N texts, for the report's gallery."""
        return None


def refuse_sample_rate(sample_rate: float | None) -> None:
    if sample_rate is not None:
        raise ConfigError("sample_rate is for the built-in audio and EEG networks.")
