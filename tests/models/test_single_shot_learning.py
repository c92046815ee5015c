"""Each single-shot recipe, through the real trainer, model file and predictor."""

import pytest
from PIL import Image, ImageDraw

import boxwood

# On pictures of 160 × 120. The grid can reach only boxes of about one cell.
SCENES = [
    [("red", 10, 8, 70, 56), ("blue", 90, 66, 150, 112)],
    [("blue", 14, 62, 76, 116)],
    [("red", 84, 4, 156, 60), ("red", 6, 70, 62, 110)],
    [("blue", 92, 10, 148, 52)],
    [],
]
SETTINGS = {
    "ssd-grid": {"width": 32, "learning_rate": 0.003},
    # An anchor that overlaps an object by only 0.4 cannot stretch to fit it.
    "ssd-multi": {"width": 32, "learning_rate": 0.003, "positive_iou": 0.6},
    "ssd300": {"frozen": True, "views": 1, "solver": "adam"},
    "retinanet": {
        "frozen": True,
        "views": 1,
        "solver": "adam",
        "learning_rate": 0.002,
        "width": 32,
        "depth": 1,
    },
}


@pytest.fixture(scope="module")
def blocks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blocks")
    (folder / "Annotations").mkdir()
    for number, scene in enumerate(SCENES):
        image, objects = Image.new("RGB", (160, 120), "white"), ""
        for colour, x1, y1, x2, y2 in scene:
            ImageDraw.Draw(image).rectangle((x1, y1, x2, y2), colour)
            box = f"<xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
            objects += f"<object><name>{colour}</name><bndbox>{box}</bndbox></object>"
        image.save(folder / f"{number}.png")
        labels = f"<annotation><filename>{number}.png</filename>{objects}</annotation>"
        (folder / "Annotations" / f"{number}.xml").write_text(labels)
    return folder


@pytest.mark.parametrize("recipe", SETTINGS)
def test_a_handful_of_pictures_is_learnt_nearly_perfectly(recipe, blocks, tmp_path):
    settings = {"backbone": "resnet18.a1_in1k", "size": 128, "batch": 5, "drops": [0.8]} | SETTINGS[recipe]
    detector = boxwood.train(blocks, out=tmp_path / "run", model=recipe, epochs=80, settings=settings)
    scores = boxwood.evaluate(detector, blocks)
    assert scores.ap50 > 0.99 and scores.ap > 0.85
