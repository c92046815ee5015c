import json
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from data.folders import CAT, coco, make, scene
from typer.testing import CliRunner

import boxwood
from boxwood import BoxwoodError
from boxwood.cli.main import app
from boxwood.data.reading import read_dataset
from boxwood.inference.model_file import digest_of

draw_shapes = runpy.run_path(Path(__file__).parents[2] / "examples" / "draw_shapes.py")["draw_shapes"]
SHAPES = ("circle", "square", "triangle")


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return draw_shapes(tmp_path_factory.mktemp("shapes"), count=20)


@pytest.fixture
def perfect(shapes):
    """The test split's labels as a whole COCO file of detections."""
    content = json.loads((shapes / "test" / "_annotations.coco.json").read_text())
    content["annotations"] = [each | {"score": 0.9} for each in content["annotations"]]
    return content


@pytest.fixture
def scored(shapes, tmp_path):
    def run(content, data=shapes, **options):
        file = tmp_path / "found.json"
        file.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return boxwood.evaluate(None, data, detections=file, **options)

    return run


class Oracle:
    """Finds every object, but with scores under its own threshold."""

    threshold = 0.5
    learnt = frozenset()
    path = Path("runs/oracle")
    description = SimpleNamespace(recipe="auto")

    def __init__(self, data, names=SHAPES, classes=None):
        self.truth = {sample.path: sample.truth for sample in read_dataset(data, classes=classes).samples}
        self.classes = names

    def predict(self, source, threshold=None):
        truth = self.truth[source]
        found = replace(truth, classes=self.classes, scores=np.full(len(truth), 0.01))
        return found.above(self.threshold if threshold is None else threshold)


def test_the_coco_sample_gives_its_published_figures_without_pictures(shared):
    folder = shared / "scoring" / "coco"
    scores = boxwood.evaluate(None, folder, detections=folder / "instances_val2014_fakebbox100_results.json")
    assert (scores.ap, scores.ap50) == pytest.approx((0.504581, 0.696973), abs=5e-7)


@pytest.mark.parametrize(
    ("protocol", "iou", "published"),
    [("voc07", None, 0.8864), ("voc12", None, 0.8958), ("voc07", 0.75, 0.4924), ("voc12", 0.75, 0.5097)],
)
def test_the_toy_set_gives_its_published_figures(shared, protocol, iou, published):
    toy = shared / "scoring" / "toy"
    found = toy / "dets_coco_format" / "coco_dets.json"
    scores = boxwood.evaluate(None, toy / "gts_coco_format", detections=found, protocol=protocol, iou=iou)
    assert scores.ap == pytest.approx(published, abs=5e-5)


def test_the_drawn_set_is_clean_and_repeats(shapes, tmp_path):
    dataset = read_dataset(shapes)
    assert (dataset.classes, dataset.problems) == (SHAPES, ())
    assert {name: len(split) for name, split in dataset.splits.items()} == {"train": 16, "test": 4}
    assert sum(not len(sample.truth) for sample in dataset.samples) == 1
    again = draw_shapes(tmp_path, count=20)
    assert (again / "test/test-004.jpg").read_bytes() == (shapes / "test/test-004.jpg").read_bytes()


def test_a_model_is_scored_before_its_threshold_on_the_test_split(shapes):
    scores = boxwood.evaluate(Oracle(shapes), shapes)
    assert (scores.ap, scores.split, scores.images) == (1, "test", 4)


def test_a_model_that_shares_no_class_is_refused_until_the_data_is_renamed(shapes):
    model = Oracle(shapes, ("disc", "box", "wedge"))
    with pytest.raises(BoxwoodError, match=r"shares no class.*disc.*circle"):
        boxwood.evaluate(model, shapes)
    assert boxwood.evaluate(model, shapes, classes="circle=disc,square=box").ap == 1


def test_a_class_that_the_model_lacks_is_named_and_scores_zero(shapes, capsys):
    scores = boxwood.evaluate(Oracle(shapes, ("circle", "square", "wedge")), shapes, split="train")
    assert scores.ap == pytest.approx(2 / 3)
    warnings = capsys.readouterr().err
    assert "no class triangle" in warnings and "no class wedge" in warnings


@pytest.mark.parametrize("choice", ["square", "circle=any,square=any,triangle=any", "circle=square"])
def test_chosen_classes_apply_to_both_sides(shapes, perfect, scored, choice):
    assert scored(perfect, classes=choice).ap == 1
    assert scored(perfect["annotations"], classes=choice).ap == 1
    assert boxwood.evaluate(Oracle(shapes), shapes, classes=choice).ap == 1
    trained_so = Oracle(shapes, read_dataset(shapes, classes=choice).classes, choice)
    assert boxwood.evaluate(trained_so, shapes, classes=choice).ap == 1


def test_a_whole_file_is_matched_by_names_and_not_ids(perfect, scored):
    for image in perfect["images"]:
        image.update(id=5 - image["id"], file_name="C:\\old\\" + image["file_name"].upper())
    for category in perfect["categories"]:
        category["id"] = 3 - category["id"]
    for each in perfect["annotations"]:
        each.update(image_id=5 - each["image_id"], category_id=3 - each["category_id"])
    assert scored(perfect).ap == 1


def test_a_results_list_may_have_a_byte_order_mark_and_quoted_numbers(perfect, scored):
    results = [each | {"image_id": str(each["image_id"]), "score": "0.9"} for each in perfect["annotations"]]
    assert scored(b"\xef\xbb\xbf" + json.dumps(results).encode()).ap == 1
    assert scored([]).ap == 0


def test_data_without_ids_is_matched_by_file_and_class_name(shared, scored):
    data = shared / "voc-sample"
    results = [
        {"image_id": int(sample.path.stem), "category_id": name, "bbox": [x, y, r - x, b - y], "score": 1}
        for sample in read_dataset(data).samples
        for name, (x, y, r, b) in zip(sample.truth.names, sample.truth.boxes.tolist(), strict=True)
    ]
    assert scored(results, data, protocol="voc07").ap == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 999}, "image_id 999"),
        ({"category_id": 0}, r"category_id 0.*it has 1, 2, 3"),
        ({"image_id": 16}, "No detection .* is being scored"),
        ({"bbox": [1, 2, -3, 4]}, "detection 1 has the bbox"),
        ({"bbox": [1, 2, 3]}, r"\$\[0\].bbox"),
        ({"score": "nan"}, "the score nan"),
        ({"score": None}, r"\$\[0\].score"),
    ],
)
def test_a_bad_result_is_named(perfect, scored, change, message):
    with pytest.raises(BoxwoodError, match=message):
        scored([perfect["annotations"][0] | change])


def test_ids_that_several_splits_use_are_not_guessed(perfect, scored):
    with pytest.raises(BoxwoodError, match="fits both"):
        scored(perfect["annotations"], split="all")
    with pytest.raises(BoxwoodError, match="made for another"):
        scored([perfect["annotations"][0] | {"image_id": id} for id in (1, 16)])


def test_unknown_and_absent_pictures_of_a_whole_file_are_named(perfect, scored, capsys):
    perfect["images"][0]["file_name"] = "stranger.jpg"
    assert scored(perfect).ap < 1
    warnings = capsys.readouterr().err
    assert "stranger.jpg" in warnings and "test-001.jpg" in warnings
    for image in perfect["images"]:
        image["file_name"] = "x" + image["file_name"]
    with pytest.raises(BoxwoodError, match="names no picture of the data set"):
        scored(perfect)


@pytest.mark.parametrize("content", [b"", b"[{", b"{}", b"\xff\xfe[\x00]\x00", b'[{"image_id": "\xe9"}]'])
def test_a_file_that_is_not_coco_is_refused(scored, content):
    with pytest.raises(BoxwoodError, match=r"found\.json is not a COCO file"):
        scored(content)


def test_exactly_one_thing_is_scored(shapes):
    for model, detections in [(None, None), ("run", "found.json")]:
        with pytest.raises(BoxwoodError, match="one thing to score"):
            boxwood.evaluate(model, shapes, detections=detections)


def test_out_spares_the_data_set_and_a_runs_own_metrics(shapes, perfect, scored, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    (tmp_path / "link").symlink_to(data)
    for labels, out in [
        (data, data / "a"),
        (data, tmp_path / "link"),
        (data / "test/_annotations.coco.json", data / "test"),
    ]:
        with pytest.raises(BoxwoodError, match="inside the data set"):
            scored(perfect, labels, out=out)
    assert not list(data.rglob("metrics.json"))
    (tmp_path / "metrics.json").write_text('{"ap": 0.5, "seconds": {}}')
    with pytest.raises(BoxwoodError, match="was not written by"):
        scored(perfect, out=tmp_path)


def test_the_pages_commands_read_the_data_as_evaluate_did(perfect, scored, tmp_path):
    perfect["annotations"] += [each | {"bbox": [0, 0, 2, 2], "score": 1} for each in perfect["annotations"]]
    scored(perfect, format="coco", classes=["circle"], out=tmp_path)
    assert "--format coco --classes circle --suspects" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(("flag", "protocol"), [("iscrowd", "coco"), ("difficult", "voc07")])
def test_a_split_with_nothing_that_counts_is_refused(tmp_path, scored, flag, protocol):
    labels = coco({"a.jpg": [CAT]})
    labels["annotations"][0][flag] = 1
    data = make(tmp_path / "data", {"labels.json": labels})
    with pytest.raises(BoxwoodError, match="only crowds or difficult objects"):
        scored([], data, protocol=protocol, out=tmp_path / "out")


def test_out_replaces_its_own_page_and_no_other(perfect, scored, tmp_path):
    for _ in range(2):
        scored(perfect, out=tmp_path / "out")
    (tmp_path / "out/report.html").write_text("<h1>My thesis</h1>")
    with pytest.raises(BoxwoodError, match=r"report\.html was not written by"):
        scored(perfect, out=tmp_path / "out")


def test_the_command_prints_a_table_or_json_and_writes_metrics(shapes, perfect, tmp_path):
    (tmp_path / "found.json").write_text(json.dumps(perfect))
    command = ["evaluate", str(shapes), "--detections", str(tmp_path / "found.json"), "--out", str(tmp_path)]
    rows = [line.split() for line in CliRunner().invoke(app, command).stdout.splitlines()]
    assert ["All", "classes", str(len(perfect["annotations"])), "100.0", "100.0", "100.0"] in rows
    assert set(SHAPES) <= {row[0] for row in rows if row}
    printed = json.loads(CliRunner().invoke(app, [*command, "--json", "--protocol", "voc12"]).stdout)
    written = json.loads((tmp_path / "metrics.json").read_text())
    assert written.items() >= printed.items()
    assert written["errors"]["missed"] == {"ap50_cost": 0, "count": 0}
    assert (printed["protocol"], printed["ap"], printed["per_class"]["circle"]["ap50"]) == ("voc12", 1, 1)


def test_a_results_list_uses_the_scored_splits_class_ids(tmp_path, scored):
    files = {
        "val.json": coco({"a.jpg": [CAT]}, {"cat": 1, "dog": 2}),
        "test.json": coco({"x.jpg": [], "b.jpg": [CAT]}, {"dog": 1, "cat": 2}),
    }
    data, found = make(tmp_path / "data", files), {"bbox": [20, 10, 40, 40], "score": 0.9}
    assert scored([found | {"image_id": 0, "category_id": 1}], data, split="val").ap == 1
    assert scored([found | {"image_id": 1, "category_id": 2}], data).ap == 1
    with pytest.raises(BoxwoodError, match="in one split and"):
        scored([found | {"image_id": 1, "category_id": 2}], data, split="all")


@pytest.mark.parametrize("protocol", ["coco", "voc07", "voc12"])
@pytest.mark.parametrize("detected", [1, 2])
def test_cocos_ignore_field_is_honoured(tmp_path, scored, protocol, detected):
    labels = coco({"a.jpg": [CAT, ("cat", 100, 10, 150, 50)]})
    found = [each | {"score": 0.5 + n / 10} for n, each in enumerate(labels["annotations"])]
    labels["annotations"][1]["ignore"] = 1
    scores = scored(found[:detected], make(tmp_path / "data", {"l.json": labels}), protocol=protocol)
    assert (scores.ap, scores.objects) == (1, 1)


@pytest.mark.parametrize("by_model", [True, False])
def test_a_leak_is_told_with_the_score(tmp_path, capsys, scored, by_model):
    files = {"train/a.jpg": scene(1), "test/b.jpg": scene(1), "test/c.jpg": scene(2)}
    labels, out = coco({name: [CAT] for name in files}), tmp_path / "out"
    data = make(tmp_path / "data", files | {"l.json": labels})
    if by_model:
        assert boxwood.evaluate(Oracle(data, ("cat",)), data, out=out).ap == 1
    else:
        assert scored([each | {"score": 1} for each in labels["annotations"][1:]], data, out=out).ap == 1
    assert "may flatter: 1 of 2 pictures in test" in capsys.readouterr().err
    assert "a near-copy of 1 of these pictures" in (out / "report.html").read_text(encoding="utf-8")


def test_pictures_that_the_model_has_learnt_are_told(shapes, tmp_path, capsys):
    model = Oracle(shapes)
    model.learnt = {digest_of(path) for path in (shapes / "train").glob("*.jpg")}
    boxwood.evaluate(model, shapes, split="all", out=tmp_path)
    assert "has learnt 16 of 20 pictures" in capsys.readouterr().err
    assert "has learnt 16 of these pictures" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_report_on_a_file_loads_no_heavy_library(shapes, perfect, tmp_path):
    (tmp_path / "found.json").write_text(json.dumps(perfect))
    script = """
import sys, boxwood
boxwood.evaluate(None, sys.argv[1], detections="found.json", out="out")
sys.exit(", ".join({"torch", "onnxruntime", "matplotlib"} & sys.modules.keys()) or 0)"""
    subprocess.run([sys.executable, "-c", script, shapes], cwd=tmp_path, check=True)
    assert (tmp_path / "out/report.html").exists()
