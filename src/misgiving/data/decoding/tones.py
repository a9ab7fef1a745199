"""Brings images with more than 8 bits, or with transparent parts, to bytes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from misgiving.errors import DataError

_USUAL_WHITES = (255, 1023, 4095, 16_383, 65_535)
_TWELVE_BITS = 4096
_FAR_BRIGHTER = 3  # times the range from black to white
_LIGHT, _WHITE = 160, 230
_PIXELS_LOOKED_AT = 1 << 16


class Page(NamedTuple):
    """Upright H×W×C `values`, with 1 to 4 channels of which an even count ends in alpha. Bytes are ready to use.

    `levels` are the black and white that the file itself states or implies. They may be a window, which is meant to
    cut values off. In an `inverted` page, zero is white.
    """

    values: np.ndarray
    levels: tuple[float, float] = (0, 255)
    inverted: bool = False
    is_window: bool = False

    @property
    def is_deep(self) -> bool:
        return self.values.dtype != np.uint8

    @property
    def colours(self) -> np.ndarray:
        return self.values[..., :3] if self.values.shape[2] > 2 else self.values[..., :1]

    def extremes(self) -> tuple[float, float]:
        """Without the few dead and hot pixels that a sensor has."""
        step = math.ceil(math.sqrt(self.colours.size / _PIXELS_LOOKED_AT))
        values = self.colours[::step, ::step].ravel()
        ignored = min(max(self.colours.shape[2], len(values) // 1000), (len(values) - 1) // 3)
        low, high = np.partition(values, [ignored, -1 - ignored])[[ignored, -1 - ignored]]
        return float(low), float(high)

    def visible(self) -> np.ndarray | None:
        """The colours of the opaque part, if a part is transparent."""
        if self.values.shape[2] not in (2, 4) or (alpha := self.values[..., -1]).min() >= alpha.max():
            return None
        return self.colours[alpha > alpha.max() / 2]


@dataclass(frozen=True)
class Tones:
    """One scale for a whole data set. Where a field is None, each image is judged by itself.

    `levels` are the values of black and white in deep images, and `background` is the grey behind transparent parts.
    A `window` that the user chose may cut off any amount.
    """

    levels: tuple[float, float] | None = None
    window: bool = False
    background: int | None = None

    @classmethod
    def of(cls, extremes: Sequence[tuple[float, float]], lightness: Sequence[float]) -> Tones:
        """From the `extremes` of some deep images, and the mean `lightness` of what is visible in transparent ones."""
        levels = None
        if extremes:
            low, high = min(0.0, *(low for low, _ in extremes)), max(high for _, high in extremes)
            white = next((white for white in _USUAL_WHITES if high <= white), high)
            levels = low, 1.0 if high <= 1 else float(white if float(high).is_integer() else high)
        return cls(levels, background=(0 if np.median(lightness) > _LIGHT else 255) if lightness else None)

    def to_bytes(self, page: Page) -> np.ndarray:
        """H×W×C. On a white background the alpha channel stays, for `conform` to apply after resizing."""
        values = self._scaled(page) if page.is_deep else page.values
        values = 255 - values if page.inverted else values
        if values.shape[2] not in (2, 4) or self._background(Page(values)):
            return values
        return (values[..., :-1] * (values[..., -1:] / 255)).round().astype(np.uint8)

    def _background(self, page: Page) -> int:
        """White, as a viewer shows it, unless that would leave the image blank."""
        if self.background is not None:
            return self.background
        return 0 if (visible := page.visible()) is not None and visible.min() > _WHITE else 255

    def _scaled(self, page: Page) -> np.ndarray:
        if page.values.dtype.kind == "f" and not np.isfinite(page.values).all():
            raise DataError("the input holds NaN or infinity")
        black, white = self.levels or page.levels
        is_window = self.window if self.levels else page.is_window
        if not is_window and (self.levels is None or page.values.max() > white):
            self._check_scale(page, black, white)
        scaled = np.subtract(page.values, black, dtype=np.float32)
        scaled *= np.float32(255 / (white - black))
        if page.values.shape[2] in (2, 4):
            scaled[..., -1] = page.values[..., -1] / 257
        return scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)

    def _check_scale(self, page: Page, black: float, white: float) -> None:
        low, high = page.extremes()
        if self.levels is None and white - black >= 32_767 and 0 < high - max(0, black) < _TWELVE_BITS:
            raise DataError(
                f"wrong scale: a 16-bit image that peaks at {high:g} would be black, and the model was not trained on "
                "such images; rescale it to 65,535"
            )
        if high - black > _FAR_BRIGHTER * (white - black):
            raise DataError(
                f"wrong scale: it runs from {low:g} to {high:g}, but white is {white:g}; training takes data.levels"
            )
