"""Random views of a picture, for training."""

import numpy as np

from boxwood.boxes import Floats, iou

CROP_OVERLAPS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9)
CROP_TRIALS = 50

Window = tuple[float, float, float, float]


def zoomed_out(window: Window, most: float, random: np.random.Generator) -> Window:
    """Half the time, a window up to `most` times as wide and tall that holds this one: objects shrink."""
    if random.random() < 0.5:
        return window
    corner, sides = np.array(window[:2]), np.subtract(window[2:], window[:2])
    margins = sides * (random.uniform(1, most) - 1)
    corner = corner - random.random(2) * margins
    x1, y1, x2, y2 = np.concatenate([corner, corner + sides + margins]).tolist()
    return x1, y1, x2, y2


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
