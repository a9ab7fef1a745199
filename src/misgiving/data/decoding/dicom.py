"""DICOM images, through pydicom."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from misgiving.data.decoding.limits import check_size
from misgiving.data.decoding.tones import Page
from misgiving.errors import DataError
from misgiving.utils.extras import require

SUFFIXES = (".dcm", ".dicom", ".ima")
WITHOUT_PREAMBLE = (b"\x02\x00", b"\x08\x00")  # such a file begins with the group of its first tag
_LONGEST_TAG_READ = 1 << 20  # pixel data past this is read only after its size was checked


def is_dicom(header: bytes) -> bool:
    return header[128:132] == b"DICM"


def patient_of(path: Path) -> str:
    pydicom = require("pydicom", "dicom")
    try:
        return str(pydicom.dcmread(path, stop_before_pixels=True, specific_tags=["PatientID"]).get("PatientID") or "")
    except Exception:  # decoding names the cause
        return ""


def pages_of(stream: BinaryIO) -> Iterator[tuple[int, Page]]:
    """With the file's rescale, palette and photometric interpretation."""
    pydicom = require("pydicom", "dicom")
    file = pydicom.dcmread(stream, force=True, defer_size=_LONGEST_TAG_READ)
    if "Rows" not in file:
        raise DataError("unreadable file: it is cut off, or a DICOM file that holds no image")
    count = int(file.get("NumberOfFrames") or 1)
    check_size(file.Columns, file.Rows, count)
    file.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    for frame, stored in enumerate(pydicom.pixels.iter_pixels(file)):
        yield frame + (count > 1), _page(pydicom.pixels, file, frame, stored)


def _settings_of(file: Any, frame: int, group: str) -> Any:
    """An enhanced file keeps them in a functional group, for one frame or for all."""
    groups = [
        *file.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1],
        *file.get("SharedFunctionalGroupsSequence", []),
    ]
    return next((item[group][0] for item in groups if group in item), file)


def _page(pixels: Any, file: Any, frame: int, stored: np.ndarray) -> Page:
    if file.PhotometricInterpretation == "PALETTE COLOR":
        colours = pixels.apply_color_lut(stored, file)
        return Page((colours >> 8).astype(np.uint8) if colours.max() > 255 else colours.astype(np.uint8))
    bits, signed = file.get("BitsStored") or 1, bool(file.get("PixelRepresentation"))
    levels = np.array([0, 2 ** (bits - signed) - 1])
    rescale = _settings_of(file, frame, "PixelValueTransformationSequence")
    slope, intercept = float(rescale.get("RescaleSlope") or 1), float(rescale.get("RescaleIntercept") or 0)
    if "ModalityLUTSequence" in rescale:
        stored, levels = (pixels.apply_modality_lut(values, rescale) for values in (stored, levels))
    elif (slope, intercept) != (1, 0):  # pydicom would do this in float64, at twice the time
        stored, levels = (
            np.multiply(stored, slope, dtype=np.float32) + np.float32(intercept),
            levels * slope + intercept,
        )
    window = _settings_of(file, frame, "FrameVOILUTSequence")
    if window.get("WindowWidth") and window.get("WindowCenter") is not None:
        centre, width = (float(np.ravel(window.get(name))[0]) for name in ("WindowCenter", "WindowWidth"))
        return Page(np.atleast_3d(stored), (centre - width / 2, centre + width / 2), _is_inverted(file), is_window=True)
    return Page(np.atleast_3d(stored), (float(levels.min()), float(levels.max())), _is_inverted(file))


def _is_inverted(file: Any) -> bool:
    return file.PhotometricInterpretation == "MONOCHROME1"
