"""Limits on images, which are checked on their headers."""

from misgiving.errors import DataError

MAX_PIXELS = 120_000_000
MAX_PAGES, MAX_PIXELS_IN_ALL_PAGES = 20_000, 8_000_000_000


def check_size(width: int, height: int, pages: int = 1) -> None:
    if width * height > MAX_PIXELS:
        raise DataError(f"{width} × {height} is over the limit of {MAX_PIXELS:,} pixels")
    if pages > MAX_PAGES or width * height * pages > MAX_PIXELS_IN_ALL_PAGES:
        raise DataError(
            f"{pages:,} pages of {width} × {height} are over the limits of {MAX_PAGES:,} pages and "
            f"{MAX_PIXELS_IN_ALL_PAGES:,} pixels"
        )
