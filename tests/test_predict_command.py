import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import ExifTags, Image

from boxwood import Detections
from boxwood.cli.main import main
from boxwood.images import open_image


class TwoBoxes:
    classes = ("cat", "dog")
    threshold = 0.5
    needs_path = False

    def predict(self, source, threshold=None):
        boxes = np.array([[10, 20, 40, 50], [0, 0, 8, 8]], dtype=np.float32)
        found = Detections(boxes, np.array([1, 0]), self.classes, np.array([0.75, 0.25], dtype=np.float32))
        return found.above(self.threshold if threshold is None else threshold)


LOADER = SimpleNamespace(load=lambda path: TwoBoxes())


@pytest.fixture
def predict(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "boxwood.api.load", LOADER)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["boxwood", "predict", "--model", "run", *arguments])
        with pytest.raises(SystemExit) as ending:
            main()
        return SimpleNamespace(
            status=ending.value.code, **dict(zip(("out", "err"), capsys.readouterr(), strict=True))
        )

    return run


def make(*names):
    """Pictures told apart by their widths: 100, 101 and so on."""
    for width, name in enumerate(map(Path, names), 100):
        name.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (width, 60), "white").save(name)


def widths(folder):
    def width(path):
        with Image.open(path) as image:
            return image.width

    return {path.relative_to(folder).as_posix(): width(path) for path in Path(folder).rglob("*.*")}


def test_json_has_one_line_a_picture_in_order(predict):
    make(*(f"in/{number:02}.png" for number in range(20)))
    lines = [json.loads(line) for line in predict("in", "in/03.png", "--json").out.splitlines()]
    assert [line["width"] for line in lines] == list(range(100, 120))
    found = [{"label": "dog", "score": 0.75, "box": [10, 20, 40, 50]}]
    assert lines[0] == {"image": str(Path("in/00.png")), "width": 100, "height": 60, "detections": found}


@pytest.mark.parametrize(
    ("threshold", "counts"), [("0", "1 dog, 1 cat"), ("0.75", "1 dog"), ("1", "nothing found")]
)
def test_plain_output_counts_what_passes_the_threshold(predict, threshold, counts):
    make("x.jpg")
    assert predict("x.jpg", "--threshold", threshold).out == f"x.jpg: {counts}\n"


def test_drawings_mirror_the_folder_and_can_be_made_again(predict):
    make("in/x.jpg", "in/x.png", "in/x.tif", "in/deep/x.jpg")
    for _ in range(2):
        assert predict("in", "--out", "out").status == 0
        assert widths("out") == {"x.jpg": 100, "x.png": 101, "x.tif.jpg": 102, "deep/x.jpg": 103}
    with Image.open("out/x.png") as drawing:
        assert drawing.getpixel((25, 50)) != (255, 255, 255)


@pytest.mark.parametrize("name", ["x.jpg", "x.png"])
def test_a_turned_picture_is_reported_and_drawn_upright(predict, name):
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    Image.new("L", (100, 60)).save(name, exif=turned)
    line = json.loads(predict(name, "--out", "out", "--json").out)
    assert (line["width"], line["height"]) == open_image(f"out/{name}").size == (60, 100)


def test_inputs_of_one_name_stay_apart(predict):
    names = ["a/x.jpg", "b/x.jpg", "c/a/x.jpg", "d/a/X.jpg", "a/x-2.jpg"]
    make(*names)
    predict(*names, "--out", "out")
    assert widths("out") == {
        "a/x.jpg": 100,
        "b/x.jpg": 101,
        "a/x-3.jpg": 102,
        "a/X-4.jpg": 103,
        "a/x-2.jpg": 104,
    }


def test_earlier_drawings_inside_a_source_are_not_inputs(predict):
    make("in/x.jpg", "in/y.png")
    for sources in (["in"], ["in"], ["in/x.jpg", "in/y.png", "in/found"]):
        assert len(predict(*sources, "--out", "in/found", "--json").out.splitlines()) == 2
    assert widths("in/found") == {"x.jpg": 100, "y.png": 101}


@pytest.mark.parametrize("way", ["same folder", "linked folder", "linked input", "hard link", "bystander"])
def test_no_picture_of_the_users_is_replaced(predict, way):
    make("own/x.jpg")
    before = Path("own/x.jpg").read_bytes()
    make("in/a.jpg")
    if way == "linked folder":
        Path("link").symlink_to("own")
    elif way == "linked input":
        Path("in/x.jpg").symlink_to("../own/x.jpg")
    elif way == "hard link":
        Path("in/x.jpg").hardlink_to("own/x.jpg")
    elif way == "bystander":
        make("in/x.jpg")
    result = predict({"same folder": "own", "linked folder": "link"}.get(way, "in"), "--out", "own")
    assert result.status == 2 and "would replace" in result.err
    assert {path.name: path.read_bytes() for path in Path("own").iterdir()} == {"x.jpg": before}


def test_a_drawing_given_as_input_is_not_replaced(predict):
    make("x.jpg")
    predict("x.jpg", "--out", "out")
    assert "would replace the input" in predict("out/x.jpg", "--out", "out").err


def test_a_bad_file_is_named_and_the_rest_are_done(predict):
    make("in/a.jpg", "in/c.jpg")
    Path("in/b.jpg").write_text("not a picture")
    result = predict("in", "--out", "out", "--json")
    assert (result.status, len(result.out.splitlines())) == (2, 2)
    assert "b.jpg" in result.err and "2 of 3" in result.err
    assert widths("out") == {"a.jpg": 100, "c.jpg": 101}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["y.jpg"], "y.jpg does not exist"),
        (["empty"], "no pictures in empty"),
        (["x.jpg", "--threshold", "50"], "out of range"),
        (["x.jpg", "--out", "x.jpg"], "not a folder"),
        (["x.jpg", "--out", "x.jpg/below"], "Cannot write"),
    ],
)
def test_a_mistake_gets_one_message(predict, arguments, message):
    make("x.jpg")
    Path("empty").mkdir()
    result = predict(*arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_a_closed_pipe_ends_the_command_quietly(tmp_path):
    make(tmp_path / "é.jpg")
    script = (
        "import runpy, sys; here = runpy.run_path(sys.argv.pop(1)); "
        "sys.modules['boxwood.api.load'] = here['LOADER']; here['main']()"
    )
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        command = [sys.executable, "-c", script, __file__, "predict", tmp_path]
        ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
        result = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, env=ascii_only)
    assert result.stderr == b""
