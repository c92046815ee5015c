"""Exporting a trained model, and using the file."""

import json
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace
from importlib.metadata import packages_distributions
from pathlib import Path

import msgspec
import numpy as np
import onnx
import pytest
from PIL import Image

import boxwood
from boxwood import BoxwoodError
from boxwood.data.dataset import Sample
from boxwood.exporting import run, tuning
from boxwood.exporting.outcome import Export
from boxwood.images import find_images
from boxwood.inference.model_file import as_onnx, read_model, write_model
from boxwood.views import ShortSide

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs" / "deployment.md").read_text(encoding="utf-8")
TINY = ROOT / "tests" / "saved_models" / "format-1.safetensors"
TRAINING_ONLY = {"filelock", "huggingface-hub", "psutil", "timm", "torch", "torchvision"}


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    draw_shapes = runpy.run_path(ROOT / "examples" / "draw_shapes.py")["draw_shapes"]
    return draw_shapes(tmp_path_factory.mktemp("data") / "shapes", 30)


@pytest.fixture(scope="module")
def source(shapes, tmp_path_factory):
    settings = {"views": 2, "meaning_size": 96, "detections": 1000}
    return boxwood.train(shapes, out=tmp_path_factory.mktemp("run"), epochs=10, size=128, settings=settings)


@pytest.fixture(scope="module")
def exported(source, tmp_path_factory):
    outcome = boxwood.export(source, tmp_path_factory.mktemp("export") / "shapes.onnx")
    assert outcome.checked_pictures == 3 + 5  # it found the run's own data set
    return boxwood.load(outcome.path)


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


def run_example(model, picture, monkeypatch, capsys):
    [example] = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
    assert "boxwood" not in example
    monkeypatch.setattr(sys, "argv", ["detect.py", str(model), str(picture)])
    exec(example, {})
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_an_export_scores_as_its_source(source, exported, shapes):
    before, after = (boxwood.evaluate(each, shapes).ap for each in (source, exported))
    assert before > 0.2
    assert after == pytest.approx(before, abs=0.001)
    assert (exported.description, exported.learnt) == (source.description, source.learnt)


def test_blank_wide_and_crowded_pictures(source, exported, shapes):
    picture = np.asarray(Image.open(find_images(shapes)[0]))
    assert len(exported.predict(np.full_like(picture, 240))) == 0
    wide = np.tile(picture, (1, 12, 1))
    truth = source.predict(picture)
    copies = int(np.ceil(np.sqrt(500 / len(truth))))
    crowded = np.tile(picture[::2, ::2], (copies, copies, 1))
    for pixels, tile in (wide, 0), (crowded, 0), (crowded, len(crowded) // 3):
        expected, found = (each.predict(pixels, 0, tile=tile) for each in (source, exported))
        np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.01)
        np.testing.assert_array_equal(found.labels, expected.labels)
    assert len(found) >= 500


def test_int8_keeps_its_accuracy_and_says_on_what(source, shapes, tmp_path):
    outcome = boxwood.export(source, tmp_path / "small.onnx", int8=True)
    figures, small = outcome.int8, boxwood.load(outcome.path)
    assert figures.layers > 0
    assert outcome.bytes < 0.9 * source.path.stat().st_size
    assert (figures.split, figures.learnt_pictures, figures.tuned_pictures) == ("test", 0, 0)
    assert figures.ap_after == pytest.approx(boxwood.evaluate(small, shapes).ap)
    before, after = (boxwood.evaluate(each, shapes, split="train").ap for each in (source, small))
    assert after > before - 0.01
    assert [len(small.predict(np.full((240, width, 3), 240, np.uint8))) for width in (320, 4000)] == [0, 0]
    assert json.loads(json.dumps(outcome.to_dict()))["int8"]["layers"] == figures.layers
    with pytest.raises(BoxwoodError, match="already"):
        boxwood.export(small, tmp_path / "smaller.onnx", int8=True, data=shapes)


def test_int8_backs_off_and_gives_up_where_accuracy_falls(source, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tuning, "MOST_LOSS", -1)
    monkeypatch.setattr(tuning, "SHARES", (1, 0.5))
    monkeypatch.setattr(tuning, "TUNING_PICTURES", 4)
    with pytest.raises(BoxwoodError, match="Leave out --int8"):
        boxwood.export(source, tmp_path / "small.onnx", int8=True)
    first, second = map(int, re.findall(r"With (\d+) of", capsys.readouterr().err))
    assert first > second
    assert not list(tmp_path.iterdir())


def test_gains_and_losses_that_cancel_still_count_as_a_risk():
    box = np.array([[0.0, 0, 100, 100]])
    truth = boxwood.Detections(box, np.array([0]), ("a",))
    tight, loose = (replace(truth, boxes=box * scale, scores=np.ones(1)) for scale in (1, 0.9))
    samples = [Sample(Path(), 100, 100, truth)] * 100
    loss, unlucky_loss = tuning._losses(samples, [tight, loose] * 50, [loose, tight] * 50)
    assert abs(loss) < 0.01
    assert unlucky_loss > 0.03


def test_int8_needs_pictures_of_the_models_own_classes(shapes, tmp_path):
    with pytest.raises(BoxwoodError, match="Give --data"):
        boxwood.export(TINY, tmp_path / "a.onnx", int8=True)
    with pytest.raises(BoxwoodError, match="next to nothing"):
        boxwood.export(TINY, tmp_path / "a.onnx", int8=True, data=shapes)


def test_a_run_whose_data_has_moved_still_exports(tmp_path):
    shutil.copy(TINY, tmp_path / "model.safetensors")
    (tmp_path / "metrics.json").write_text(
        json.dumps({"data": {"path": str(tmp_path / "gone"), "format": None, "classes": None}})
    )
    assert boxwood.export(tmp_path, tmp_path / "a.onnx").checked_pictures == 3
    with pytest.raises(BoxwoodError, match="gone, cannot be read"):
        boxwood.export(tmp_path, tmp_path / "a.onnx", int8=True)


def test_a_file_that_gives_other_boxes_never_takes_the_name(tmp_path, monkeypatch):
    out = boxwood.export(TINY, tmp_path / "a.onnx").path
    earlier = out.read_bytes()

    def faulty(model):
        weights = {name: (each * 0.99).astype(each.dtype) for name, each in model.weights.items()}
        return as_onnx(replace(model, weights=weights))

    monkeypatch.setattr(run, "as_onnx", faulty)
    with pytest.raises(BoxwoodError, match="other boxes"):
        boxwood.export(TINY, out)
    assert (list(tmp_path.iterdir()), out.read_bytes()) == ([out], earlier)


def test_nothing_but_an_earlier_export_is_replaced(source, shapes, tmp_path):
    own = boxwood.export(TINY, tmp_path / "own.onnx").path
    boxwood.export(TINY, own)
    foreign = onnx.load(own)
    foreign.producer_name = "pytorch"
    del foreign.metadata_props[:]
    onnx.save(foreign, tmp_path / "foreign.onnx")
    (tmp_path / "notes.onnx").write_text("mine")
    (tmp_path / "folder.onnx").mkdir()
    shutil.copy(TINY, tmp_path / "trained.onnx")
    for model, out, data, message in [
        *(
            (TINY, tmp_path / f"{name}.onnx", None, "exists")
            for name in ("foreign", "notes", "folder", "trained")
        ),
        (TINY, tmp_path / "photo.jpg", None, "does not end in"),
        (own, own, None, "being exported"),
        (TINY, shapes / "a.onnx", shapes, "inside the data set"),
        (source, shapes / "new" / "a.onnx", None, "inside the data set"),
    ]:
        before = out.is_file() and out.read_bytes()
        with pytest.raises(BoxwoodError, match=message):
            boxwood.export(model, out, data=data)
        assert (out.is_file() and out.read_bytes()) == before


@pytest.mark.parametrize("case", ["stretched", "padded below", "padded on the right", "short side"])
def test_the_guides_example_gives_boxwoods_boxes(exported, shapes, tmp_path, case, monkeypatch, capsys):
    model, file, picture = read_model(exported.path), tmp_path / "model.onnx", tmp_path / "picture.png"
    rule = model.description.preprocessing
    sizes = {"padded below": (1500, 200), "padded on the right": (150, 420)}
    size = sizes.get(case, (3 * rule.width - 29, 3 * rule.height - 15))
    if case == "short side":
        rule = ShortSide(rule.height - 5, 1000, 32)  # gives this picture the canvas that the graph needs
    Image.open(find_images(shapes)[0]).resize(size).save(picture)
    description = msgspec.structs.replace(model.description, preprocessing=rule, threshold=0.002)
    file.write_bytes(as_onnx(replace(model, description=description)))

    printed = run_example(file, picture, monkeypatch, capsys)
    expected = boxwood.load(file).predict(picture)
    assert [each["label"] for each in printed] == expected.names.tolist() != []
    np.testing.assert_allclose([each["box"] for each in printed], expected.boxes, atol=0.01)


def test_an_export_keeps_its_tiles_and_the_guides_example_does_not_ignore_them(tmp_path, monkeypatch, capsys):
    model, tiled, picture = read_model(TINY), tmp_path / "tiled.safetensors", tmp_path / "picture.png"
    write_model(
        replace(model, description=msgspec.structs.replace(model.description, tile=(256, 128))), tiled
    )
    exported = boxwood.load(boxwood.export(tiled, tmp_path / "tiled.onnx").path)
    Image.new("RGB", (256, 128), "red").save(picture)
    assert len(run_example(exported.path, picture, monkeypatch, capsys)) == len(exported.predict(picture)) > 0

    Image.new("RGB", (600, 128), "red").save(picture)
    np.testing.assert_array_equal(exported.predict(picture).boxes, boxwood.load(tiled).predict(picture).boxes)
    assert len(exported.predict(picture)) > len(exported.predict(picture, tile=0))
    with pytest.raises(SystemExit, match="cut into tiles"):
        run_example(exported.path, picture, monkeypatch, capsys)


def test_the_guides_install_without_torch_is_enough(shapes, tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    needed = {re.match(r"[\w-]+", each)[0] for each in project["dependencies"]}
    listed = set(re.search(r"pip install (.*)\npip install --no-deps", GUIDE)[1].split())
    assert listed == needed - TRAINING_ONLY
    absent = [
        name
        for name, homes in packages_distributions().items()
        if {h.replace("_", "-") for h in homes} & TRAINING_ONLY
    ]
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({absent})); from boxwood.cli.main import main; main()"
    )
    file, renamed = tmp_path / "a.onnx", "circle=left"
    for arguments in (
        ["export", TINY, file],
        ["predict", "--model", file, find_images(shapes)[0], "--out", tmp_path / "found"],
        ["evaluate", shapes, "--model", file, "--classes", renamed, "--out", tmp_path / "scores"],
    ):
        result = python(program, *arguments)
        assert result.returncode == 0, result.stderr
    result = python(program, "train", shapes, "--out", tmp_path / "run")
    assert result.returncode == 2
    assert "Install Boxwood with all its dependencies" in result.stderr


def test_a_check_that_compared_no_box_says_so():
    assert "no box was compared" in str(Export(Path("m.onnx"), 1, 3, 0, None))
    assert "all 7, on 3 pictures" in str(Export(Path("m.onnx"), 1, 3, 7, None))
