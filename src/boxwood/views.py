"""Putting a picture on a network's canvas, and taking boxes back off it."""

import math

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from PIL import Image

from boxwood.boxes import Floats

PADDING_COLOUR = (124, 116, 104)  # ImageNet's mean, which backbones see as zero


class View(Struct, frozen=True, omit_defaults=True):
    """A window on a picture, scaled to fill a canvas.

    A window inside the picture is a crop; one that reaches outside it is padded.
    """

    window: tuple[float, float, float, float]  # x1, y1, x2, y2 in the picture's pixels
    canvas: tuple[int, int]  # width, height
    mirrored: bool = False
    upside_down: bool = False
    tint: tuple[float, ...] | None = None  # a 3 x 4 matrix, row by row, that takes (R, G, B, 1) to a colour

    def render(self, image: Image.Image, picture_size: tuple[int, int] | None = None) -> NDArray[np.uint8]:
        """(H, W, 3) pixels. Give `picture_size` where `image` is a reduced copy of the picture."""
        width, height = picture_size or image.size
        scale, origin = self._scale_and_origin()
        # The picture's part of the canvas, in whole pixels, and the part of the picture that fills it.
        covered = (np.array([0, 0, width, height]) - origin) * scale
        covered = np.concatenate([np.ceil(covered[:2] - 1e-6), np.floor(covered[2:] + 1e-6)])
        left, top, right, bottom = covered.clip(0, self.canvas * 2).astype(int).tolist()
        canvas = Image.new("RGB", self.canvas, PADDING_COLOUR)
        if right > left and bottom > top:
            source = np.array([left, top, right, bottom]) / scale + origin
            source = (source * np.tile([image.width / width, image.height / height], 2)).clip(
                0, image.size * 2
            )
            size = (right - left, bottom - top)
            part = image.resize(size, Image.Resampling.BILINEAR, tuple(source), reducing_gap=3)
            canvas.paste(part.convert("RGB", self.tint) if self.tint else part, (left, top))
        if self.upside_down:
            canvas = canvas.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
        return np.array(canvas.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if self.mirrored else canvas)

    def shorter_side(self, picture_size: tuple[int, int]) -> int:
        """The fewest pixels along the picture's shorter side that render as the whole picture would."""
        scale, _ = self._scale_and_origin()
        return max(1, round(1.25 * float((scale[:2] * picture_size).min())))

    def to_canvas(self, boxes: Floats) -> Floats:
        scale, origin = self._scale_and_origin()
        return self._mirror((boxes - origin) * scale)

    def to_picture(self, boxes: Floats) -> Floats:
        scale, origin = self._scale_and_origin()
        return self._mirror(boxes) / scale + origin

    def _scale_and_origin(self) -> tuple[Floats, Floats]:
        x1, y1, x2, y2 = self.window
        scale = [self.canvas[0] / (x2 - x1), self.canvas[1] / (y2 - y1)]
        return np.array(scale * 2), np.array([x1, y1] * 2, dtype=float)

    def _mirror(self, boxes: Floats) -> Floats:
        width, height = self.canvas
        if self.mirrored:
            boxes = boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [width, 0, width, 0]
        if self.upside_down:
            boxes = boxes[:, [0, 3, 2, 1]] * [1, -1, 1, -1] + [0, height, 0, height]
        return boxes


class FixedCanvas(Struct, frozen=True, tag="fixed"):
    """Every picture fills one canvas, stretched by at most `max_stretch` and padded for the rest."""

    width: int
    height: int
    max_stretch: float | None = None

    def view(self, width: int, height: int) -> View:
        limit = self.max_stretch or math.inf
        too_wide = (width / height) / (self.width / self.height)
        window = (0, 0, width * max(1, 1 / too_wide / limit), height * max(1, too_wide / limit))
        return View(window, (self.width, self.height))


class ShortSide(Struct, frozen=True, tag="short-side"):
    """Pictures keep their shape. The short side becomes `short`, or stays if that is None."""

    short: int | None
    long_at_most: int
    multiple: int = 1  # the canvas is padded up to this, on the right and below

    def view(self, width: int, height: int) -> View:
        scale = min(
            self.short / min(width, height) if self.short else 1, self.long_at_most / max(width, height)
        )
        columns, rows = (
            math.ceil(max(1, round(side * scale)) / self.multiple) * self.multiple for side in (width, height)
        )
        return View((0, 0, columns / scale, rows / scale), (columns, rows))


Resizing = FixedCanvas | ShortSide
