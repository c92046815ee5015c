import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import boxwood
from boxwood.cli.main import app
from boxwood.models.recipes.catalog import RECIPES
from boxwood.report.explanation import RED

SMALL = "resnet18.a1_in1k"
# VOC2007's picture 000032 at 224 × 224.
BOXES = [[46, 61, 168, 145], [59, 69, 88, 97], [87, 143, 95, 182], [11, 150, 19, 189]]


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    images = [
        {"id": id, "file_name": name, "width": 224, "height": 224}
        for id, name in enumerate(["a.png", "b.png"])
    ]
    for image in images:
        Image.effect_mandelbrot((224, 224), (-2, -1, 1, 1), 30).save(folder / image["file_name"])
    annotations = [
        {"id": id, "image_id": 0, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for id, (x1, y1, x2, y2) in enumerate(BOXES, start=1)
    ]
    labels = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "thing"}]}
    (folder / "labels.json").write_text(json.dumps(labels))
    return folder


def test_the_command_reports_and_crosses_out_the_lost_object(data, tmp_path):
    out = tmp_path / "grid.png"
    arguments = ["explain", data, "a.png", "--model", "ssd-grid", "--backbone", SMALL, "--out", out, "--json"]
    result = json.loads(CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout)
    assert result["candidates"] == 16
    assert [each["box"] for each in result["objects"]] == BOXES
    assert [each["lost"] for each in result["objects"]] == [True, False, False, False]
    assert result["objects"][0]["best_iou"] == pytest.approx(0.271277, abs=1e-6)
    assert (np.array(Image.open(out)) == RED).all(axis=2).any()


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.name)
def test_every_recipe_explains_pictures_with_and_without_objects(recipe, data):
    backbone = None if recipe.name == "auto" else SMALL
    busy, empty = (
        boxwood.explain(data, name, model=recipe.name, backbone=backbone, size=96) for name in "ab"
    )
    assert sum(each["matched"] for each in busy.to_dict()["objects"]) == (busy.explanation.matches >= 0).sum()
    assert len(str(busy).splitlines()) == 5 and len(str(empty).splitlines()) == 1
    assert (busy.picture().height > 600) == recipe.name.endswith("rcnn")  # a second row, for the RoIs
    assert empty.picture().width == busy.picture().width


def test_mistakes_are_refused_before_anything_is_written(data, tmp_path):
    own = tmp_path / "holiday.png"
    Image.new("RGB", (4, 4)).save(own)
    for image, out, message in [
        ("c.png", None, "not a picture of"),
        ("a.png", data / "new.png", "inside the data set"),
        (data / "a.png", own, "did not draw"),
        ("A.PNG", tmp_path / "notes.txt", "ends in .png"),
    ]:
        with pytest.raises(boxwood.BoxwoodError, match=message):
            boxwood.explain(data, image, out=out)
    assert Image.open(own).size == (4, 4)
