"""From image files to tensors, through Pillow."""

import io
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from torch import Tensor

from misgiving.data.chunks import File
from misgiving.data.decoding import dicom
from misgiving.data.decoding.limits import check_size
from misgiving.data.decoding.tones import Page, Tones
from misgiving.errors import DataError, MisgivingError
from misgiving.utils.extras import require

SUFFIXES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
SUFFIXES |= {".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif", ".hif", ".jp2", ".j2k", ".jpx", ".tga", *dicom.SUFFIXES}
# Pillow also knows PostScript, for which it would start another program.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000", "AVIF", "TGA")
_WITH_PAGES = ("TIFF", "GIF", "PNG", "WEBP")  # in the others, further frames are previews and depth maps
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"GIF8", b"\0\0\0\x0cjP")
_HEADER_BYTES, _SMALL_FILE_BYTES = 132, 1 << 16
_COMMONEST = {
    b"\x89PN": PngImageFile,
    b"\xff\xd8\xff": JpegImageFile,
}  # asking each format takes as long as a small image does
_TAGS = {"exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp"}
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_OTHER_BYTE = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B" if np.little_endian else ";16L"}


def is_image(path: Path) -> bool:
    """By its first bytes, for a file without a known extension."""
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
    except OSError:
        return False
    return (
        header.startswith(_SIGNATURES)
        or header[8:12] == b"WEBP"
        or (dicom.is_dicom(header) and path.name != "DICOMDIR")
    )


def open_image(file: File, tones: Tones | None = None) -> Tensor:
    """The first page upright, as C×H×W bytes. Raises DataError with the reason if it cannot be read."""
    return as_bytes(next(pages_of(file))[1], tones or Tones())


def as_bytes(page: Page, tones: Tones) -> Tensor:
    return torch.tensor(tones.to_bytes(page)).permute(2, 0, 1)


def pages_of(file: File) -> Iterator[tuple[int, Page]]:
    """Numbered from 1, or 0 for the only one."""
    try:
        with io.FileIO(file) if isinstance(file, Path) else nullcontext(file) as source:
            stream, header = _buffered(source)
            if dicom.is_dicom(header) or (isinstance(file, Path) and header[:2] in dicom.WITHOUT_PREAMBLE):
                yield from dicom.pages_of(stream)
            else:
                yield from _pillow_pages(stream, header)
    except MisgivingError:
        raise
    except UnidentifiedImageError as error:
        raise DataError("unreadable file: not an image format that we know") from error
    except Exception as error:  # decoders raise whatever their parsers meet
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise DataError(f"unreadable file: {cause}") from error


def _buffered(source: Any) -> tuple[BinaryIO, bytes]:
    """With its header. A small file is read in one call."""
    if not (is_file := isinstance(source, io.FileIO)):
        source.seek(0)
    start = source.read(_SMALL_FILE_BYTES)
    if len(start) < _SMALL_FILE_BYTES:
        return io.BytesIO(start), start[:_HEADER_BYTES]
    source.seek(0)
    return io.BufferedReader(source) if is_file else source, start[:_HEADER_BYTES]


def _opened(stream: BinaryIO, header: bytes) -> Image.Image:
    if header[:3] in _COMMONEST:
        return _COMMONEST[header[:3]](stream)
    if header[4:8] == b"ftyp" and header[8:12] in _HEIF_BRANDS and b"avif" not in header[:32]:
        return require("pillow_heif", "images").HeifImageFile(stream)
    return Image.open(stream, formats=_FORMATS)


def _pillow_pages(stream: BinaryIO, header: bytes) -> Iterator[tuple[int, Page]]:
    image = _opened(stream, header)
    frames = range(getattr(image, "n_frames", 1) if image.format in _WITH_PAGES else 1)
    check_size(image.width, image.height, len(frames))
    if len(frames) == 1:
        yield 0, page_of(image, stream)
        return
    frames_shown = [frame for frame in frames if image.format != "TIFF" or not _is_preview(image, frame)] or [0]
    for number, frame in enumerate(frames_shown, start=len(frames_shown) > 1):
        image.seek(frame)
        check_size(image.width, image.height)
        yield int(number), page_of(image, stream)


def _is_preview(image: Image.Image, frame: int) -> bool:
    image.seek(frame)
    return bool(image.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1)


def _upright(image: Image.Image) -> Image.Image:
    """Pillow's own function also writes the tags back, which fails if one of them is mistyped."""
    image.load()  # this turns a TIFF
    if _TAGS.isdisjoint(image.info):  # reading no tags takes long too
        return image
    turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def page_of(image: Image.Image, stream: BinaryIO | None = None) -> Page:
    """Only with its file's `stream` does 16-bit colour keep its low bytes."""
    if image.mode.startswith(("I", "F")):
        white_is_zero = image.format == "TIFF" and image.getexif().get(ExifTags.Base.PhotometricInterpretation) == 0
        levels = (0, 1) if image.mode == "F" else (0, 65_535)
        return Page(np.asarray(_upright(image))[..., None], levels, white_is_zero)
    layout = _layout(image) if image.mode in ("RGB", "RGBA") else ""
    if stream is not None and layout.startswith("RGB") and layout[-4:] in _OTHER_BYTE:
        low_bytes = _low_bytes(stream, image.tell(), layout[:-4] + _OTHER_BYTE[layout[-4:]])
        return Page(np.asarray(_upright(image)).astype(np.uint16) << 8 | low_bytes, (0, 65_535))
    image = _upright(image)
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    content = (image if image.mode == mode else image.convert(mode)).tobytes()
    return Page(np.frombuffer(content, np.uint8).reshape(image.height, image.width, len(mode)))


def _layout(image: Image.Image) -> str:
    """How a PNG or a TIFF stores its pixels, by Pillow's name."""
    tiles = getattr(image, "tile", None) if image.format in ("PNG", "TIFF") else None
    return (tiles[0].args if isinstance(tiles[0].args, str) else tiles[0].args[0]) if tiles else ""


def _low_bytes(stream: BinaryIO, frame: int, layout: str) -> np.ndarray:
    """Of 16-bit colour, Pillow keeps the high bytes alone. Told that the byte order is the other, it gives the rest."""
    again = Image.open(stream, formats=_FORMATS)
    again.seek(frame)
    again.tile = [
        tile._replace(args=layout if isinstance(tile.args, str) else (layout, *(tile.args or ())[1:]))
        for tile in again.tile
    ]
    return np.asarray(_upright(again))
