"""Draw the pictures of docs/methods.md again.

python examples/draw_methods.py [RECIPE ...]
"""

import sys
import tempfile
from pathlib import Path

from draw_shapes import draw_shapes

import boxwood

RECIPES = ("ssd-grid", "ssd-multi", "ssd300", "retinanet", "fast-rcnn", "faster-rcnn", "auto")
PICTURE = "train-076.jpg"  # one on which the grid loses an object
IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"

if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        shapes = draw_shapes(Path(folder) / "shapes")
        for recipe in sys.argv[1:] or RECIPES:
            explained = boxwood.explain(shapes, PICTURE, model=recipe)
            print(explained)
            explained.picture().save(IMAGES / f"{recipe}.jpg", quality=75, subsampling=0, optimize=True)
