"""A stand-in for a model, so that tests of the predict command need no network."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PIL import Image

from boxwood import Detections
from boxwood.cli.main import main as main
from boxwood.images import open_image


class TwoBoxes:
    classes = ("cat", "dog")
    threshold = 0.5
    path = Path("run/model.safetensors")

    def predict(self, source, threshold=None, *, tile=None):
        open_image(source)
        boxes = np.array([[10, 20, 40, 50], [0, 0, 8, 8]], dtype=np.float32)
        found = Detections(boxes, np.array([1, 0]), self.classes, np.array([0.75, 0.25], dtype=np.float32))
        return found.above(self.threshold if threshold is None else threshold)

    def tile_size(self, tile):
        return None


LOADER = SimpleNamespace(load=lambda path, device: TwoBoxes())


def make(*names):
    """Pictures told apart by their widths: 100, 101 and so on."""
    for width, name in enumerate(map(Path, names), 100):
        name.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (width, 60), "white").save(name)
