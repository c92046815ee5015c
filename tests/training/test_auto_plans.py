"""What `auto` may plan beyond a frozen backbone on whole pictures, end to end."""

import json

import numpy as np
from PIL import Image, ImageDraw
from training.runs import draw_shapes

import boxwood
from boxwood.inference.model_file import read_model


def draw_scenes(folder, count, size, per_picture, draw_one, side):
    """`draw_one` draws an object in a box, and returns its class."""
    random, rows = np.random.default_rng(0), ["filename,class,xmin,ymin,xmax,ymax"]
    for number in range(count):
        image = Image.fromarray(random.integers(60, 110, (size[1], size[0], 3), dtype=np.uint8))
        name = f"{'test' if number % 4 == 0 else 'train'}/{number}.jpg"
        spots = np.mgrid[8 : size[0] - side : 2 * side, 8 : size[1] - side : 2 * side].reshape(2, -1).T
        for x, y in random.permutation(spots)[:per_picture] + random.integers(-8, 0, (per_picture, 2)):
            box = int(x), int(y), int(x) + side, int(y) + side
            rows.append(",".join(map(str, [name, draw_one(ImageDraw.Draw(image), box, random), *box])))
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name, quality=90)
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder


def dot(pen, box, _):
    pen.ellipse(box, "white")
    return "dot"


def arrow(pen, box, random):
    x1, y1, x2, y2 = box
    name, base, tip = ("left", x2, x1) if random.random() < 0.5 else ("right", x1, x2)
    pen.polygon([(base, y1), (base, y2), (tip, (y1 + y2) / 2)], "yellow")
    return name


def test_tiles_find_what_the_whole_picture_shrinks_away(tmp_path):
    data = draw_scenes(tmp_path / "dots", 32, (480, 480), 20, dot, side=14)
    settings = {"tile": 128, "meaning_size": 64, "batch": 4}
    detector = boxwood.train(data, out=tmp_path / "run", epochs=10, size=128, settings=settings)
    assert detector.description.tile == (128, 128)
    assert boxwood.evaluate(detector, data, split="test").ap50 > 0.85
    assert json.loads((tmp_path / "run/metrics.json").read_bytes())["validation"]["scores"]["ap50"] > 0.7


def test_mirrored_views_do_not_confuse_left_with_right(tmp_path):
    data = draw_scenes(tmp_path / "arrows", 32, (128, 128), 3, arrow, side=30)
    detector = boxwood.train(data, out=tmp_path / "run", epochs=24, size=128, settings={"meaning_size": 64})
    assert boxwood.evaluate(detector, data, split="test").ap50 > 0.9


def test_a_tuned_backbone_is_saved_and_carried_into_a_frozen_run(tmp_path):
    data = draw_shapes(tmp_path / "shapes", 16)
    tuned = boxwood.train(data, out=tmp_path / "a", epochs=1, size=64, settings={"tune_backbone": True})
    frozen = boxwood.train(data, out=tmp_path / "b", epochs=1, size=64, start_from=tuned.path)
    assert frozen.description.settings["tune_backbone"] is False
    before, after = (read_model(each.path).weights for each in (tuned, frozen))
    learnt = [name for name in before if name.endswith("adapter.1.weight")]
    assert len(learnt) == 48 and all(before[name].any() for name in learnt)
    for name in (name for name in before if name.startswith("backbone.")):
        np.testing.assert_array_equal(after[name], before[name])
