import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest
from inference.commands import TwoBoxes, make
from PIL import ExifTags, Image

from boxwood.images import find_images, open_image


def widths(folder):
    def width(path):
        with Image.open(path) as image:
            return image.width

    return {path.relative_to(folder).as_posix(): width(path) for path in find_images(Path(folder))}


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


@pytest.mark.parametrize("stopped", [False, True])
def test_drawings_in_another_output_folder_are_not_counted_again(predict, monkeypatch, stopped):
    make("in/deep/x.jpg")
    with monkeypatch.context() as patch:
        if stopped:
            patch.setattr("boxwood.cli.predict.show", Mock(side_effect=KeyboardInterrupt))
        predict("in", "--out", "in/first", "--json")
    assert Path("in/first/deep/x.jpg").exists()
    make("in/first/own.jpg")
    for more in ([], ["--out", "second"]):
        lines = predict("in", "--json", *more).out.splitlines()
        assert [Path(json.loads(line)["image"]).name for line in lines] == ["x.jpg", "own.jpg"]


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


@pytest.mark.parametrize("labels", [[], ["--labels", "voc"]])
def test_nothing_is_written_into_the_data_set_that_the_model_learnt(predict, labels):
    make("cells/train/a.jpg", "x.jpg")
    Path("run").mkdir()
    data = {"path": str(Path("cells").absolute()), "format": None, "classes": None}
    Path("run/metrics.json").write_text(json.dumps({"data": data}))
    assert "inside the data set" in predict("x.jpg", "--out", "cells/train/found", *labels).err
    assert not Path("cells/train/found").exists()
    assert predict("cells", "--out", "run/found", *labels).status == 0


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
        (["empty"], "no pictures or videos in empty"),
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
        command = [sys.executable, "-c", script, Path(__file__).with_name("commands.py"), "predict", tmp_path]
        ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
        result = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, env=ascii_only)
    assert result.stderr == b""


def test_out_gets_the_json_lines_and_counts_in_which_text_stays_text(predict, monkeypatch):
    monkeypatch.setattr(TwoBoxes, "classes", ("image", '=é,"1"'))
    make("@a.jpg", "b.jpg")
    result = predict("@a.jpg", "b.jpg", "--out", "out", "--json")
    assert Path("out/detections.jsonl").read_text() == result.out
    with Path("out/counts.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert rows == [["image", "image (class)", '\'=é,"1"'], ["'@a.jpg", "0", "1"], ["b.jpg", "0", "1"]]


@pytest.mark.parametrize("name", ["counts.csv", "detections.jsonl"])
def test_an_edited_table_is_not_replaced(predict, name):
    make("x.jpg")
    predict("x.jpg", "--out", "out")
    with Path("out", name).open("a") as file:
        file.write("my notes")
    assert f"would replace {Path('out', name)}" in predict("x.jpg", "--out", "out").err
    assert Path("out", name).read_text().endswith("my notes")


def test_threads_hold_only_so_many_pixels(predict, monkeypatch):
    monkeypatch.setattr("boxwood.inference.batches.PIXELS_AT_ONCE", 1000)
    monkeypatch.setattr("boxwood.parallel.usable_cores", lambda: 4)
    plain, inside, most = TwoBoxes.predict, [], []

    def watched(self, source, *arguments, **options):
        inside.append(source)
        time.sleep(0.01)
        most.append(len(inside))
        inside.remove(source)
        return plain(self, source, *arguments, **options)

    monkeypatch.setattr(TwoBoxes, "predict", watched)
    make(*(f"in/{number}.png" for number in range(6)))
    assert predict("in").status == 0 and most == [1] * 6
