"""Arithmetic on NumPy boxes: rows of [x1, y1, x2, y2] in continuous pixels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]


def sides(boxes: Floats) -> Floats:
    """(..., 4) -> (..., 2) widths and heights."""
    return boxes[..., 2:] - boxes[..., :2]


def area(boxes: Floats) -> Floats:
    """(..., 4) -> (...)."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(first: Floats, second: Floats) -> Floats:
    """(N, 4), (M, 4) -> (N, M) shared areas."""
    a, b = first[:, None], second[None]
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    shared: Floats = width.clip(min=0) * height.clip(min=0)
    return shared


def iou(first: Floats, second: Floats) -> Floats:
    """(N, 4), (M, 4) -> (N, M) intersection over union; 0 where both boxes are empty."""
    shared = intersection(first, second)
    union = area(first)[:, None] + area(second)[None] - shared
    return shared / np.where(union > 0, union, 1)


def clip(boxes: Floats, width: float, height: float) -> Floats:
    return boxes.clip(0, np.array([width, height, width, height], dtype=boxes.dtype))


def from_xywh(boxes: Floats) -> Floats:
    """From COCO's [left, top, width, height]."""
    return np.concatenate([boxes[..., :2], boxes[..., :2] + boxes[..., 2:]], axis=-1)


def to_xywh(boxes: Floats) -> Floats:
    return np.concatenate([boxes[..., :2], sides(boxes)], axis=-1)
