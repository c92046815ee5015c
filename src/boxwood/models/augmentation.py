"""Random views of a picture, for training."""

import numpy as np

from boxwood.boxes import Floats, iou

CROP_OVERLAPS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9)
CROP_TRIALS = 50
AIMED_TILES = 0.85
GREY = (0.299, 0.587, 0.114)

Window = tuple[float, float, float, float]


def zoomed_out(window: Window, most: float, random: np.random.Generator) -> Window:
    """Half the time, a window up to `most` times as wide and tall that holds this one: objects shrink."""
    if random.random() < 0.5:
        return window
    corner, sides = np.array(window[:2]), np.subtract(window[2:], window[:2])
    margins = sides * (random.uniform(1, most) - 1)
    corner = corner - random.random(2) * margins
    return _window(corner, sides + margins)


def cropped(window: Window, boxes: Floats, random: np.random.Generator) -> Window:
    """SSD's crop: the whole window, or a patch that overlaps an object by at least a randomly chosen IoU.

    A patch has sides from 0.3 to 1 of the window's, a shape from 1:2 to 2:1, and holds that object's centre.
    """
    corner, sides = np.array(window[:2]), np.subtract(window[2:], window[:2])
    centres = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2  # (N, 1, 2)
    while (choice := random.integers(len(CROP_OVERLAPS) + 1)) < len(CROP_OVERLAPS):
        patch_sides = sides * random.uniform(0.3, 1, (CROP_TRIALS, 2))
        starts = corner + random.random((CROP_TRIALS, 2)) * (sides - patch_sides)
        patches = np.concatenate([starts, starts + patch_sides], axis=1)
        usable = patch_sides.max(axis=1) <= 2 * patch_sides.min(axis=1)
        if len(boxes):
            inside = ((centres > patches[:, :2]) & (centres < patches[:, 2:])).all(axis=-1)
            usable &= (inside & (iou(boxes, patches) >= CROP_OVERLAPS[choice])).any(axis=0)
        if usable.any():
            x1, y1, x2, y2 = patches[usable.argmax()].tolist()
            return x1, y1, x2, y2
    return window


def jittered(window: Window, size: tuple[int, int], most_zoom: float, random: np.random.Generator) -> Window:
    """The window zoomed in or out, a little more on one axis, and moved about a picture of that size."""
    sides = _zoomed_sides(window, most_zoom, random)
    corner = (size - sides) * random.uniform(0, 1, 2) + sides * random.uniform(-0.03, 0.03, 2)
    return _window(corner, sides)


def on_an_object(
    tile: Window, size: tuple[int, int], boxes: Floats, most_zoom: float, random: np.random.Generator
) -> Window:
    """A window about as large as the tile: mostly near one of the boxes, and otherwise anywhere."""
    sides, centre = _zoomed_sides(tile, most_zoom, random), random.uniform(0, size)
    if len(boxes) and random.random() < AIMED_TILES:
        centre = random.choice(boxes).reshape(2, 2).mean(axis=0) + sides * random.uniform(-0.4, 0.4, 2)
    return _window((centre - sides / 2).clip(0, (size - sides).clip(min=0)), sides)


def random_tint(random: np.random.Generator) -> tuple[float, ...]:
    """A `View`'s tint. Brightness and saturation vary, but hue hardly: a class may be known by it."""
    brightness, saturation = np.exp(random.uniform(-1, 1, 2) * [0.3, 0.5])
    balance = np.exp(random.uniform(-0.05, 0.05, (3, 1)))
    matrix = brightness * balance * (saturation * np.eye(3) + (1 - saturation) * np.array(GREY))
    return tuple(np.column_stack([matrix, np.zeros(3)]).round(4).flatten().tolist())


def _zoomed_sides(window: Window, most: float, random: np.random.Generator) -> Floats:
    zoom = most ** (random.uniform(-1, 1) + random.uniform(-0.3, 0.3, 2))
    return np.asarray(np.subtract(window[2:], window[:2]) / zoom)


def _window(corner: Floats, sides: Floats) -> Window:
    x1, y1, x2, y2 = np.concatenate([corner, corner + sides]).tolist()
    return x1, y1, x2, y2
