"""From image files to tensors."""

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor

from misgiving.data.chunks import File
from misgiving.errors import DataError

SUFFIXES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
SUFFIXES |= {".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif"}
MAX_PIXELS = 120_000_000
_TWELVE_BITS = 4096


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise DataError(f"{width} × {height} is over the limit of {MAX_PIXELS:,} pixels")


def open_image(file: File) -> Tensor:
    """The image upright, as C×H×W bytes: grey, RGB or RGBA. Raises DataError with the reason if it cannot be read."""
    try:
        with Image.open(file) as image:
            check_size(image.width, image.height)
            ImageOps.exif_transpose(image, in_place=True)
            return torch.from_numpy(np.atleast_3d(np.array(_eight_bit(image))).transpose(2, 0, 1))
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
