"""Making sure that an exported file finds what its source finds, from picture to boxes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from boxwood.detections import Detections
from boxwood.errors import BoxwoodError
from boxwood.inference.detector import Detector

PIXEL_TOLERANCE, SCORE_TOLERANCE = 0.01, 1e-4


def check_same_boxes(source: Detector, exported: Detector, pictures: Sequence[Path]) -> tuple[int, int]:
    """At any score, on drawn pictures and then on these. Gives how many pictures and boxes were compared."""
    counts = []
    pairs = zip(_answers(source, pictures), _answers(exported, pictures), strict=True)
    for (name, expected), (_, found) in pairs:
        if exported.description != source.description or not _same(expected, found):
            raise BoxwoodError(
                f"The export of {source.path} gave other boxes than its source on {name}, and was not kept. "
                "This is a fault in Boxwood or onnxruntime: please report it, with both versions."
            )
        counts.append(len(found))
    return len(counts), sum(counts)


def _answers(detector: Detector, pictures: Sequence[Path]) -> Iterator[tuple[str, Detections]]:
    drawn = {
        "a blank picture": (320, 240, 0),
        "a very wide picture": (2400, 60, 20),
        "a picture of 500 objects": (640, 640, 500),
    }
    for name, (width, height, objects) in drawn.items():
        image, boxes = _drawn_picture(width, height, objects)
        # A model may look its proposals up in a file, which cannot list these pictures.
        proposals = [(0, 0, width, height), *boxes[:20]] if detector.description.proposer else None
        yield name, detector.predict(image, 0, proposals=proposals)
    for picture in pictures:
        yield str(picture), detector.predict(picture, 0)


def _drawn_picture(width: int, height: int, objects: int) -> tuple[Image.Image, list[tuple[int, ...]]]:
    """Coloured discs on white, and their boxes."""
    random = np.random.default_rng(0)
    image = Image.new("RGB", (width, height), "white")
    boxes: list[tuple[int, ...]] = []
    for x, y, side, *colour in random.integers(
        [0, 0, 12, 0, 0, 0], [width, height, 60, 256, 256, 256], (objects, 6)
    ).tolist():
        boxes.append((x, y, x + side, y + side))
        ImageDraw.Draw(image).ellipse(boxes[-1], tuple(colour))
    return image, boxes


def _same(expected: Detections, found: Detections) -> bool:
    assert expected.scores is not None and found.scores is not None
    return (
        np.array_equal(found.labels, expected.labels)
        and np.allclose(found.boxes, expected.boxes, rtol=0, atol=PIXEL_TOLERANCE)
        and np.allclose(found.scores, expected.scores, rtol=0, atol=SCORE_TOLERANCE)
    )
