"""Images of one size, grey or in colour."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from misgiving.data import pixels
from misgiving.data.chunks import Chunk, Part, rows_at_once
from misgiving.data.decoding import Decoded, dicom, images
from misgiving.data.decoding.tones import Page, Tones
from misgiving.data.readers import idx, npz
from misgiving.data.readers.found_files import Listing
from misgiving.data.settings import DataSettings
from misgiving.errors import ConfigError, DataError
from misgiving.inputs import image_corruptions
from misgiving.inputs.augmentation import Augmentation, crop_and_flip, erase, mix
from misgiving.inputs.base import InputKind, Problems, refuse_sample_rate
from misgiving.utils.batches import as_tensor

MAX_DEFAULT_SIDE, MAX_SIDE = 224, 2048
_THUMBNAIL_SIDE = 96
_GREY = 0.5
_REPEATS = 16  # of a transform, which a random flip would not pass


def _at_most(longest: int, sides: tuple[int, ...]) -> list[int]:
    return [max(1, round(side * min(1, longest / max(sides)))) for side in sides]


@dataclass(frozen=True)
class Images(InputKind):
    """`shape` is channels, height, width. `tones` say how files with more than 8 bits or with transparency are read.

    With a `normalisation`, `assess` takes what a user's own transform returns, and not pixels.
    """

    tones: Tones = field(default_factory=Tones)
    framing: pixels.Framing = pixels.SQUEEZED
    normalisation: pixels.Normalisation | None = None

    name = "images"
    suffixes = images.SUFFIXES
    expected_files = "images, Parquet files or idx files"
    networks = ("resnet9", "compact", "contours", "resnet18", "paper_mnist", "paper_cifar10", "mlp")
    corruptions = image_corruptions.CORRUPTIONS
    bounds = (0, 1)

    def __str__(self) -> str:
        levels = " (black at {:g}, white at {:g})".format(*self.tones.levels) if self.tones.levels else ""
        return f"{'colour' if self.shape[0] > 1 else 'grey'} images of {self.shape[1]} × {self.shape[2]} pixels{levels}"

    @classmethod
    def family(cls) -> str:
        return "cifar10"

    @classmethod
    def from_data(cls, part: Part, settings: DataSettings) -> Self:
        """The commonest size; in colour if any image has colour."""
        sizes, colour, extremes, lightness = Counter[tuple[int, ...]](), False, [], []
        for _, source in part.sample():
            with suppress(DataError):  # decoding names the file later
                page = (
                    Page(source.movedim(0, -1).numpy())
                    if isinstance(source, Tensor)
                    else next(images.pages_of(source))[1]
                )
                sizes[page.values.shape[:2]] += 1
                colour = colour or bool((page.colours != page.colours[..., :1]).any())
                if not isinstance(source, Tensor):
                    extremes += [page.extremes()] if page.is_deep else []
                    lightness += [] if (visible := page.visible()) is None or page.is_deep else [float(visible.mean())]
        if not sizes:
            raise DataError(f"{part.origin} holds no readable image.")
        size = _at_most(MAX_DEFAULT_SIDE, sizes.most_common(1)[0][0]) if settings.size is None else settings.size
        sides = size if isinstance(size, list) else [size, size]
        if len(sides) != 2 or not all(0 < side <= MAX_SIDE for side in sides):
            raise ConfigError(f"data.size must be a side or [height,width], up to {MAX_SIDE:,} pixels, not {size}.")
        tones = Tones.of(extremes, lightness) if settings.rules > 1 else Tones(background=255)
        tones = replace(tones, levels=settings.levels, window=True) if settings.levels else tones
        return cls((3 if colour else 1, *sides), tones)

    @classmethod
    def is_held_by(cls, file: Path) -> bool:
        if file.suffix.lower() != ".parquet":
            return "-idx3-ubyte" in file.name.replace(".idx", "-idx")
        from misgiving.data.readers import parquet  # pyarrow is slow to import

        return [name.lower() for name in parquet.file_columns(file)] not in ([], ["audio"])

    @classmethod
    def files_among(cls, files: list[Path]) -> list[Path]:
        """DICOM files often have no extension, or numbers that only look like one."""
        suffixes = (file.suffix.lower() for file in files)
        return [
            file
            for file, suffix in zip(files, suffixes, strict=True)
            if suffix in cls.suffixes or (not suffix[1:2].isalpha() and images.is_image(file))
        ]

    @classmethod
    def patient_in(cls, file: Path) -> str:
        suffix = file.suffix.lower()
        return dicom.patient_of(file) if suffix in dicom.SUFFIXES or suffix not in cls.suffixes else ""

    @classmethod
    def read_own_layout(cls, found: Listing) -> dict[str, Part]:
        parts, used = idx.read(found.files)
        found.take(used)
        return parts

    @classmethod
    def array_reader(cls, key: str, arrays: npz.Arrays) -> Callable[[np.ndarray], Any]:
        return npz.image_reader(key, arrays)

    def pieces(self, source: Any, in_time_order: bool) -> Iterator[tuple[float, Any]]:
        """Arrays with their channels last, as decoders give them and as the cache keeps them."""
        for number, page in images.pages_of(source):
            image = self.tones.to_bytes(page)
            if image.shape != (*self.shape[1:], self.shape[0]):
                image = self._conformed(torch.tensor(image).permute(2, 0, 1)[None])[0].permute(1, 2, 0).numpy()
            yield number, image

    def _conformed(self, images: Tensor) -> Tensor:
        return pixels.conform(images, self.shape, self.framing)

    def stack(self, inputs: list[Any]) -> Tensor:
        return torch.from_numpy(np.stack(inputs)).movedim(-1, 1)

    def input_id(self, source_id: str, start: float) -> str:
        return f"{source_id}#{start:.0f}" if start > 0 else source_id

    def decode(self, chunk: Chunk, in_time_order: bool = False) -> Iterator[Decoded]:
        return self._checked(chunk.inputs) if isinstance(chunk.inputs, Tensor) else super().decode(chunk)

    def _checked(self, array: Tensor) -> Iterator[Decoded]:
        size = rows_at_once(self.shape)
        for first, batch in zip(range(0, len(array), size), array.split(size), strict=True):
            problems = pixels.find_unusable(batch)
            usable = batch[[row for row in range(len(batch)) if row not in problems]] if problems else batch
            rows = list(range(first, first + len(batch)))
            yield Decoded(rows, np.zeros(len(batch)), self._conformed(usable), problems)

    def admit(self, batch: Any, sample_rate: float | None = None) -> tuple[Tensor, Problems]:
        """From a batch in any layout and size, a list of images of any sizes, or one image."""
        refuse_sample_rate(sample_rate)
        batch = [batch] if isinstance(batch, Image.Image) else batch
        if isinstance(batch, list | tuple):
            batch = [self._as_its_file(image) if isinstance(image, Image.Image) else image for image in batch]
        if self.normalisation is not None:
            batch = self.normalisation.undo(self._as_transformed(as_tensor(batch)))
        if isinstance(batch, list | tuple) and len({np.shape(image) for image in batch}) > 1:
            admitted = [self.admit(as_tensor(image)[None]) for image in batch]
            problems = {row: found[0] for row, (_, found) in enumerate(admitted) if found}
            return torch.cat([x for x, _ in admitted]), problems
        given = as_tensor(batch)
        given = pixels.channels_first(given[None] if self._is_one_image(given.shape) else given)
        return self.for_network(self._conformed(given)), pixels.find_unusable(given)

    def _as_its_file(self, image: Image.Image) -> Tensor:
        """Its own array would hold a palette's numbers, or inks, and would lack its rotation."""
        return self._conformed(images.as_bytes(images.page_of(image), self.tones)[None])[0]

    def _as_transformed(self, given: Tensor) -> Tensor:
        if not given.is_floating_point() or given.shape[-3:] != self.shape:
            raise DataError(
                f"This monitor takes what your preprocessing returns: floats of shape {('N', *self.shape)}, not "
                f"{str(given.dtype).removeprefix('torch.')} of shape {tuple(given.shape)}."
            )
        return given.float().reshape(-1, *self.shape)

    def problems(self, x: Tensor) -> Problems:
        return pixels.find_unusable(x)

    def is_one(self, shape: tuple[int, ...]) -> bool:
        """In a list, three planes are one colour image."""
        return self._is_one_image(shape) or (len(shape) == 3 and shape[0] in (1, 3))

    def _is_one_image(self, shape: tuple[int, ...]) -> bool:
        if len(shape) != 3:
            return len(shape) == 2
        ends_in_channels = shape[2] <= 4 and shape[1:] != self.shape[1:]
        return ends_in_channels or shape[0] == self.shape[0] == 3

    def for_network(self, decoded: Tensor) -> Tensor:
        return pixels.to_unit_range(decoded).contiguous(memory_format=torch.channels_last)

    def for_cache(self, x: Tensor) -> Tensor:
        return pixels.to_bytes(x)

    def augment(self, decoded: Tensor, settings: Augmentation, generator: torch.Generator) -> Tensor:
        if settings.crop or settings.flip:
            decoded = crop_and_flip(decoded.movedim(1, -1), settings.crop, settings.flip, generator).movedim(-1, 1)
        if settings.mix:
            decoded = mix(pixels.to_unit_range(decoded), settings.mix, generator)
        return erase(pixels.to_unit_range(decoded), settings.erase, _GREY, generator) if settings.erase else decoded

    def value_range(self, x: Tensor) -> float:
        return 1.0

    def pictures(self, decoded: Tensor) -> np.ndarray:
        shape = self.shape[0], *_at_most(_THUMBNAIL_SIDE, self.shape[1:])
        return pixels.to_bytes(pixels.conform(decoded, shape)).movedim(1, -1).numpy()


@dataclass(frozen=True)
class TransformedImages(Images):
    """Image files for a user's own network, whose `transform` turns a grey or an RGB image into `shape`."""

    transform: Callable[[Image.Image], Any] = field(kw_only=True)

    def decode(self, chunk: Chunk, in_time_order: bool = False) -> Iterator[Decoded]:
        return InputKind.decode(self, chunk)

    def pieces(self, source: Any, in_time_order: bool) -> Iterator[tuple[float, Tensor]]:
        if isinstance(source, Tensor):
            yield 0, self._transformed(source)
        else:
            yield from (
                (n, self._transformed(images.as_bytes(page, self.tones))) for n, page in images.pages_of(source)
            )

    def stack(self, inputs: list[Any]) -> Tensor:
        return InputKind.stack(self, inputs)

    def _transformed(self, image: Tensor) -> Tensor:
        for problem in pixels.find_unusable(image[None]).values():
            raise DataError(problem)
        channels = 3 if len(self.shape) == 3 and self.shape[0] > 1 else 1
        plain = pixels.conform(pixels.to_bytes(image[None]), (channels, *image.shape[1:]))[0]
        return self.transform(Image.fromarray(plain.permute(1, 2, 0).squeeze(2).contiguous().numpy()))


@dataclass(frozen=True)
class OwnImages(TransformedImages):
    """Training images for a user's own `transform`. They are kept as pixels, which is what shifts work on."""

    exact_in_bytes: bool = field(kw_only=True)

    @classmethod
    def of(cls, images: Images, transform: Callable[[Image.Image], Any]) -> OwnImages:
        modes = ["L", "RGB"] if images.shape[0] == 1 else ["RGB", "L"]
        try:
            normalisation, shape = pixels.Normalisation.of(transform, modes[0])
        except RuntimeError:  # it normalises another number of channels
            normalisation, shape = pixels.Normalisation.of(transform, modes[1])
        noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(251, 317, 3), dtype=np.uint8))
        results = [transform(noise.convert("RGB" if shape[0] > 1 else "L")) for _ in range(_REPEATS)]
        if not all(torch.equal(results[0], result) for result in results):
            raise ConfigError("The preprocessing is random. Return the one that you use for testing.")
        levels = 255 * normalisation.undo(results[0])
        exact = bool((levels - levels.round()).abs().max() < 1e-2)
        return cls(shape, images.tones, normalisation=normalisation, transform=transform, exact_in_bytes=exact)

    def stack(self, inputs: list[Any]) -> Tensor:
        assert self.normalisation is not None
        values = self.normalisation.undo(super().stack(inputs).float())
        return pixels.to_bytes(values) if self.exact_in_bytes else values

    def as_stored(self) -> Images:
        return Images(self.shape, self.tones, normalisation=self.normalisation)
