"""Boxes and their names, drawn on a picture."""

import colorsys
import math
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw

from boxwood.boxes import area, clip, intersection
from boxwood.detections import Detections
from boxwood.report.fonts import can_write, font_for

Colour = tuple[int, int, int]

SMALLEST_TEXT = 11  # pixels
LONGEST_NAME = 32
MOST_NAMES = 200
MOST_OF_PICTURE = 0.12  # the share that names may hide
MOST_OF_BOX = 0.25
GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def colour_of(label: int) -> Colour:
    """Bright enough for black text. Golden-ratio steps keep any run of classes far apart in hue."""
    red, green, blue = colorsys.hsv_to_rgb((0.14 - label * GOLDEN_RATIO) % 1, 0.68, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


def _written_name(name: str, label: int) -> str:
    """The name as pictures show it: on one short line, or by number if no font here can write it."""
    name = " ".join(name.split())
    if not can_write(name):
        return f"class {label + 1}"
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 3]}..."


def draw(image: Image.Image, found: Detections) -> Image.Image:
    """A copy of an RGB picture with every box outlined in its class's colour, named where there is room."""
    canvas = image.copy()
    pen = ImageDraw.Draw(canvas)
    scale = math.sqrt(image.width * image.height)  # lines and text keep their look at any resolution
    if found.scores is not None:
        found = found[np.argsort(-found.scores, kind="stable")]
    corners = clip(found.boxes, image.width - 1, image.height - 1).round().astype(int).tolist()
    outlines = []
    for (x1, y1, x2, y2), label in zip(corners[::-1], found.labels[::-1].tolist(), strict=True):
        width = max(1, round(min(max(2, scale / 250), (x2 - x1) / 8, (y2 - y1) / 8)))
        out, edge = width // 2, math.ceil(width / 4)
        x1, y1, x2, y2 = x1 - out, y1 - out, x2 + out, y2 + out
        # A dark edge shows the line on a background of its own colour.
        pen.rectangle((x1 - edge, y1 - edge, x2 + edge, y2 + edge), outline=(30, 30, 30), width=edge)
        pen.rectangle((x1, y1, x2, y2), outline=colour_of(label), width=width)
        outlines.append((x1, y1, x2, y2))
    _name_boxes(canvas, found, outlines[::-1], max(SMALLEST_TEXT, round(scale / 42)))
    return canvas


def _name_boxes(
    canvas: Image.Image, found: Detections, outlines: list[tuple[int, int, int, int]], size: int
) -> None:
    """Each class's surest box is named first, so that in a crowd its colour names the others."""
    leaders = sorted(np.unique(found.labels, return_index=True)[1].tolist())
    placed = np.zeros((0, 4))
    room = MOST_OF_PICTURE * canvas.width * canvas.height
    for turn, row in enumerate(dict.fromkeys([*leaders, *range(min(len(found), MOST_NAMES))])):
        leads = turn < len(leaders)
        if room <= 0 and not leads:
            return
        label = int(found.labels[row])
        score = "" if found.scores is None else f"{found.scores[row]:.2f}"
        tag = _tag(_written_name(found.classes[label], label), score, size, colour_of(label))
        x1, y1, _, y2 = outlines[row]
        left = max(0, min(x1, canvas.width - tag.width))
        tops = np.array([y1 - tag.height, y1, y2, y2 - tag.height])  # above, inside, below, inside
        tops = tops.clip(0, max(0, canvas.height - tag.height))
        places = np.array([[left, top, left + tag.width, top + tag.height] for top in tops], dtype=float)
        buried = intersection(places, found.boxes) > MOST_OF_BOX * area(found.boxes)
        hidden = buried.sum(axis=1) + intersection(places, placed).sum(axis=1)
        if hidden.min() == 0 or leads:
            canvas.paste(tag, (left, int(tops[hidden.argmin()])))
            placed = np.vstack([placed, places[hidden.argmin()]])
            room -= tag.width * tag.height


def _tag(name: str, score: str, size: int, colour: Colour) -> Image.Image:
    # Apart, since a name's font may lack digits, and a right-to-left name would reorder them.
    words = [_lettering(text, size) for text in (name, score) if text]
    gap = round(size / 4)
    tag = Image.new("RGB", (gap + sum(word.width + gap for word in words), round(1.3 * size)), colour)
    left = gap
    for word in words:
        tag.paste((0, 0, 0), (left, 0), word)
        left += word.width + gap
    return tag


@lru_cache(maxsize=512)
def _lettering(text: str, size: int) -> Image.Image:
    """The text as a mask. Cached, because setting text costs more than all the rest of a drawing."""
    font = font_for(text, size)
    assert font is not None
    mask = Image.new("L", (math.ceil(font.getlength(text)) + 1, round(1.3 * size)))
    ImageDraw.Draw(mask).text((0, size), text, fill=255, font=font, anchor="ls")
    return mask
