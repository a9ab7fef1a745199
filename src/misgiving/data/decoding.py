"""From image files to tensors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor

from misgiving.data.chunks import Chunk, ImageFile
from misgiving.errors import DataError
from misgiving.preprocessing import conform, find_unusable, to_bytes

SUFFIXES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
SUFFIXES |= {".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif"}
MAX_PIXELS = 120_000_000
_TWELVE_BITS = 4096


def open_image(file: ImageFile) -> Image.Image:
    """The image upright, in mode L, RGB or RGBA. Raises DataError with the reason if it cannot be read."""
    try:
        with Image.open(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise DataError(f"{image.width} × {image.height} is over the limit of {MAX_PIXELS:,} pixels")
            ImageOps.exif_transpose(image, in_place=True)
            return _eight_bit(image)
    except DataError:
        raise
    except UnidentifiedImageError as error:
        raise DataError("unreadable file: not an image format that Pillow knows") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DataError(f"unreadable file: {getattr(error, 'strerror', None) or error}") from error


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image) / (1 if image.mode == "F" else 65535)
        if not (values.min() >= 0 and values.max() <= 1):
            raise DataError("its values fit neither 16 bits nor floats in [0, 1]")
        if image.mode != "F" and 0 < (peak := round(values.max() * 65535)) < _TWELVE_BITS:
            raise DataError(f"wrong scale: a 16-bit image that peaks at {peak} would be black; rescale it to 65,535")
        return Image.fromarray((values * 255).round().astype(np.uint8))
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def to_tensor(image: Image.Image) -> Tensor:
    """C×H×W, uint8."""
    return torch.from_numpy(np.atleast_3d(np.array(image)).transpose(2, 0, 1))


@dataclass
class Decoded:
    """The inputs of a chunk that could be used, and the reason for each row that could not."""

    inputs: Tensor
    problems: dict[int, str]


def _opened(chunk: Chunk, problems: dict[int, str]) -> Iterator[Image.Image]:
    for row, file in enumerate(chunk.images):
        assert not isinstance(file, Tensor)
        try:
            yield open_image(file)
        except DataError as error:
            problems[row] = str(error)


def _usable_rows(images: Tensor, problems: dict[int, str]) -> Tensor:
    problems |= find_unusable(images)
    return images[[row for row in range(len(images)) if row not in problems]] if problems else images


def _stacked(inputs: list[Tensor], problems: dict[int, str]) -> Decoded:
    if len({x.shape for x in inputs}) > 1:
        raise DataError("The preprocessing must bring all images to one size: add a resize to it.")
    return Decoded(torch.stack(inputs) if inputs else torch.empty(0), problems)


def decode(chunk: Chunk, shape: tuple[int, ...]) -> Decoded:
    """Decode for a built-in network."""
    problems: dict[int, str] = {}
    if isinstance(chunk.images, Tensor):
        return Decoded(conform(_usable_rows(chunk.images, problems), shape), problems)
    images = (to_tensor(image) for image in _opened(chunk, problems))
    return _stacked([x if x.shape == shape else conform(x.unsqueeze(0), shape)[0] for x in images], problems)


def decode_with(chunk: Chunk, transform: Callable[[Image.Image], Tensor], channels: int) -> Decoded:
    """Decode for a user's own network, whose `transform` takes a grey or an RGB image."""
    problems: dict[int, str] = {}
    if isinstance(chunk.images, Tensor):
        tensors: Iterator[Tensor] = iter(to_bytes(_usable_rows(chunk.images, problems)))
    else:
        tensors = (to_tensor(image) for image in _opened(chunk, problems))
    pictures = (conform(x.unsqueeze(0), (channels, *x.shape[1:]))[0] for x in tensors)
    return _stacked(
        [transform(Image.fromarray(x.permute(1, 2, 0).squeeze(2).contiguous().numpy())) for x in pictures], problems
    )
