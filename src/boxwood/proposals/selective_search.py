"""Selective search (Uijlings et al. 2013) with its paper's "fast" settings, on OpenCV's implementation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boxwood.boxes import Floats, from_xywh, sides
from boxwood.cache import open_cache
from boxwood.errors import BoxwoodError

PUBLISHED_SIZE = 500  # the long side of the pictures that the settings below were made for
SEGMENT_SCALES = (50, 100)  # Felzenszwalb's k, which is also the least area of a segment
BLUR = 0.8
THINNEST = 1 / 32  # of the long side. Slivers are a quarter of all regions, and hardly ever an object.


def selective_search(image: Image.Image, size: int) -> Floats:
    """(R, 4) boxes in the picture's pixels, from a search of it with its long side at `size`."""
    width, height = (max(2, round(side * size / max(image.size))) for side in image.size)
    pixels = np.array(image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=3))
    regions = _cached_regions(pixels).astype(float)
    regions = regions[(sides(regions) >= np.minimum(THINNEST * size, [width, height])).all(axis=1)]
    boxes: Floats = regions * np.tile(image.size, 2) / np.tile([width, height], 2)
    return boxes


def _cached_regions(pixels: NDArray[np.uint8]) -> NDArray[np.uint16]:
    cache = open_cache()
    place = cache.place("proposals", repr((pixels.shape, SEGMENT_SCALES, BLUR)).encode() + pixels.tobytes())
    if (kept := cache.get(place)) is not None:
        cache.touch(place)
        return np.frombuffer(kept, np.uint16).reshape(-1, 4)
    regions = _regions(pixels)
    cache.put(place, regions.tobytes())
    return regions


def _regions(pixels: NDArray[np.uint8]) -> NDArray[np.uint16]:
    """Eight hierarchies of merged segments: two colour spaces, two starting scales, two similarities."""
    cv2 = _opencv()
    parts = cv2.ximgproc.segmentation
    search = parts.createSelectiveSearchSegmentation()
    for space in (cv2.COLOR_RGB2HSV, cv2.COLOR_RGB2Lab):
        search.addImage(cv2.cvtColor(pixels, space))
    for scale in SEGMENT_SCALES:
        least_area = round(scale * max(pixels.shape[:2]) / PUBLISHED_SIZE)
        search.addGraphSegmentation(parts.createGraphSegmentation(BLUR, scale, least_area))
    colour = parts.createSelectiveSearchSegmentationStrategyColor()
    # One texture measure serves both similarities, so that its histograms, the dearest part, are made once.
    texture = parts.createSelectiveSearchSegmentationStrategyTexture()
    size = parts.createSelectiveSearchSegmentationStrategySize()
    fill = parts.createSelectiveSearchSegmentationStrategyFill()
    search.addStrategy(parts.createSelectiveSearchSegmentationStrategyMultiple(colour, texture, size, fill))
    search.addStrategy(parts.createSelectiveSearchSegmentationStrategyMultiple(texture, size, fill))
    # OpenCV always finds the same regions, but shuffles them with C's rand(). Sorting makes runs repeat.
    return np.unique(from_xywh(search.process()), axis=0).astype(np.uint16)


def _opencv() -> Any:
    install = (
        "Install the extra: run `pip install '.[proposals]'` in Boxwood's checkout, or, if Boxwood came "
        "straight from git, `pip install opencv-contrib-python-headless`."
    )
    try:
        import cv2
    except ImportError as error:
        raise BoxwoodError(f"Selective search needs OpenCV, which is missing ({error}). {install}") from error
    if not hasattr(getattr(cv2, "ximgproc", None), "segmentation"):
        raise BoxwoodError(
            "Selective search needs OpenCV's contrib modules, and the OpenCV here has none. Its packages "
            f"overwrite each other, so first `pip uninstall` every one named opencv-*. {install}"
        )
    return cv2
