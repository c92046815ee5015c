"""A model saved by a release opens in every later one. The files here are never written again.

format-1.safetensors has one class for each half of its 64 x 32 canvas. Its box is that half less a margin of
4 pixels, and its score is the half's mean red, as a fraction of 255, times a weight of 0.9 or 0.8.
"""

from pathlib import Path

import numpy as np

import boxwood


def test_format_1():
    detector = boxwood.load(Path(__file__).with_name("format-1.safetensors"))
    assert (detector.classes, detector.threshold) == (("left", "right"), 0.5)

    picture = np.zeros(
        (60, 200, 3), np.uint8
    )  # too wide by 5/3, so stretched by 1.25 and padded by a quarter
    picture[:, :100, 0] = 255
    found = detector.predict(picture, threshold=0)
    assert found.names.tolist() == ["left", "right"]
    np.testing.assert_allclose(found.boxes, [[12.5, 10, 87.5, 60], [112.5, 10, 187.5, 60]])
    padding = 124 / 255 / 4
    np.testing.assert_allclose(found.scores, [0.9 * (0.75 + padding), 0.8 * padding], atol=0.005)
    assert len(detector.predict(picture)) == 1
