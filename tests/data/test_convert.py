import csv
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from data.folders import CAT, coco, make, splits, voc
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from typer.testing import CliRunner

import boxwood
from boxwood.cli.main import app
from boxwood.data.labels import tidy
from boxwood.data.reading import read_dataset
from boxwood.errors import BoxwoodError

WRITTEN = ["coco", "voc", "yolo", "csv"]
SPLITS = [(), ("train",), ("train", "trainval"), ("val", "trainval"), ("test",)]

class_names = st.one_of(
    st.sampled_from(["cat", "no", "007", "=1+1", "'=a", 'a "b", <c> & d', "background", "none", "猫"]),
    st.text(min_size=1, max_size=6).map(tidy).filter(bool),
)
box = st.tuples(class_names, st.integers(0, 20), st.integers(0, 9), st.floats(3, 9), st.floats(3, 9))
picture = st.tuples(st.sampled_from(SPLITS), st.lists(box, max_size=4, unique_by=lambda box: box[1:3]))


def contents(folder):
    dataset = read_dataset(folder)
    samples = sorted(dataset.samples, key=lambda sample: sample.path.name)
    names = {sample.path.name: sample.truth.names.tolist() for sample in samples}
    return names, splits(dataset), np.concatenate([sample.truth.boxes for sample in samples])


@pytest.mark.parametrize("first", WRITTEN)
@settings(max_examples=25, phases=[Phase.generate])
@given(
    second=st.sampled_from(WRITTEN),
    pictures=st.dictionaries(
        st.sampled_from(["a", "b c", "é", "-1", "train", "x.y", "1", "labels"]), picture, min_size=1
    ),
)
def test_round_trips(first, second, pictures):
    rows = [["filename", "class", "x", "y", "w", "h", "split"]]
    for name, (own, boxes) in pictures.items():
        cells = [
            ["'" * label.lstrip("'").startswith(tuple("=+-@")) + label, 9 * x, 9 * y, w, h]
            for label, x, y, w, h in boxes
        ]
        rows += [[f"{name}.jpg", *row, "|".join(own)] for row in cells or [[""] * 5]]
    with tempfile.TemporaryDirectory() as scratch:
        source, middle, end = (Path(scratch, name) for name in ("source", "middle", "end"))
        make(source, {f"{name}.jpg": None for name in pictures})
        with (source / "a.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        boxwood.convert(source, middle, to=first)
        boxwood.convert(middle, end, to=second)
        (*before, old), (*after, new) = contents(source), contents(end)
    assert before[0] == {f"{name}.jpg": [box[0] for box in boxes] for name, (_, boxes) in pictures.items()}
    assert after == before
    np.testing.assert_allclose(new, old, atol=0.501 if "voc" in (first, second) else 0.001)


@pytest.mark.parametrize(
    ("to", "difficult", "crowd", "notes"),
    [
        ("coco", [True, False], [False, True], []),
        ("csv", [True, False], [False, True], []),
        ("voc", [True, True], None, ["iscrowd boxes become difficult ones (1)"]),
        (
            "yolo",
            None,
            None,
            ["difficult boxes become ordinary ones (1)", "iscrowd boxes become ordinary ones (1)"],
        ),
    ],
)
def test_flags_are_kept_or_their_loss_is_told(tmp_path, to, difficult, crowd, notes):
    table = "filename,class,x1,y1,x2,y2,difficult,iscrowd\na.jpg,cat,1,1,9,9,1,0\na.jpg,cat,2,2,8,8,0,1"
    result = boxwood.convert(make(tmp_path / "in", {"a.jpg": None, "a.csv": table}), tmp_path / "out", to=to)
    truth = read_dataset(tmp_path / "out").samples[0].truth
    assert [flags if flags is None else flags.tolist() for flags in (truth.difficult, truth.crowd)] == [
        difficult,
        crowd,
    ]
    assert [note for note in result.notes if "boxes" in note] == notes


def test_pycocotools_reads_what_is_written(tmp_path):
    make(tmp_path / "in", {"a.jpg": None, "val.json": coco({"a.jpg": [CAT]}, {"cat": 17})})
    boxwood.convert(tmp_path / "in", tmp_path / "out", to="coco")
    written = COCO(tmp_path / "out/annotations/instances_val.json")
    assert written.anns[1] == {
        "id": 1,
        "image_id": 0,
        "category_id": 17,
        "bbox": [20, 10, 40, 40],
        "area": 1600,
        "iscrowd": 0,
        "segmentation": [],
    }


@pytest.mark.parametrize(
    ("to", "picture", "names", "file", "listed"),
    [
        ("voc", "a", ["dog", "big cat"], "labelmap.txt", "dog:::\nbig cat:::\n"),
        ("voc", "a", ["dog", "cat: big"], "labelmap.txt", None),
        ("yolo", "a", ["dog", "big cat"], "labels/val/classes.txt", "dog\nbig cat\n"),
        ("yolo", "a", ["0 stars", "1 star"], "labels/val/classes.txt", None),
        ("yolo", "Classes", ["dog", "cat"], "labels/val/classes.txt", None),
    ],
)
def test_labelling_tools_get_their_list_of_classes(tmp_path, to, picture, names, file, listed):
    labels = coco({f"{picture}.jpg": [(names[1], *CAT[1:])]}, {names[0]: 1, names[1]: 2})
    data, out = make(tmp_path / "in", {f"{picture}.jpg": None, "val.json": labels}), tmp_path / "out"
    notes = boxwood.convert(data, out, to=to).notes
    if listed:
        assert (out / file).read_text() == listed
    else:
        assert any(f"no {Path(file).name}" in note for note in notes)
    written = read_dataset(out)
    assert (written.samples[0].truth.names.tolist(), written.problems) == ([names[1]], ())


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    make(tmp_path / "in", {"@a.jpg": None, "@a.xml": voc(("=SUM(A1)", *CAT[1:]))})
    boxwood.convert(tmp_path / "in", tmp_path / "out", to="csv")
    assert (tmp_path / "out/labels.csv").read_text().splitlines()[1].startswith("'@a.jpg,200,100,'=SUM(A1),")


@pytest.mark.parametrize("to", WRITTEN)
@pytest.mark.parametrize("pictures", [{}, {"one/a.jpg": None, "two/a.jpg": None}])
def test_nothing_is_written_outside_out_or_twice(tmp_path, to, pictures):
    table = (
        "path,width,height,class,x1,y1,x2,y2,split\n"
        "../../one/a.jpg,200,100,../c,1,1,9,9,../../up\n/two/a.jpg,200,100,d,1,1,9,9,.."
    )
    make(tmp_path / "in", {"a.csv": table, **pictures})
    before, out = set(tmp_path.rglob("*")), tmp_path / "x/y/out"
    result = boxwood.convert(tmp_path / "in", out, to=to)
    assert all(path.is_relative_to(out) for path in set(tmp_path.rglob("*")) - before if path.is_file())
    assert result.images == 2 and any("renamed" in note for note in result.notes)
    if pictures:
        assert sorted(sample.truth.names[0] for sample in read_dataset(out).samples) == ["../c", "d"]


@pytest.mark.parametrize(
    ("out", "to", "message"),
    [("in/new", "csv", "inside the data set"), ("", "csv", "already exists"), ("new", "xls", "Choose from")],
)
def test_refusals(tmp_path, out, to, message):
    with pytest.raises(BoxwoodError, match=message):
        boxwood.convert(make(tmp_path / "in", {"a.jpg": None, "a.xml": voc(CAT)}), tmp_path / out, to=to)


def test_the_shell(tmp_path):
    data = make(
        tmp_path / "in",
        {"train/a.jpg": None, "train/a.xml": voc(CAT, CAT), "test/b.jpg": None, "test/b.xml": voc()},
    )

    def run(*arguments):
        return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).stdout

    report = json.loads(run("check", data, "--json"))
    assert [report[key] for key in ("format", "images", "boxes", "classes")] == ["voc", 2, 1, {"cat": 1}]
    assert report["splits"] == {"train": 1, "test": 1} and report["box_sizes"] == {"cat": [40, 40, 40]}
    assert [(problem["kind"], problem["line"]) for problem in report["problems"]] == [("repeated", 3)]
    assert "Duplicate boxes, merged (1)\n  train/a.xml:3: cat" in run("check", data)
    assert json.loads(run("convert", data, tmp_path / "out", "--to", "yolo", "--json"))["images"] == 2
    assert (
        tmp_path / "out/labels/train/a.txt"
    ).read_text() == "0 0.20000000 0.30000000 0.20000000 0.40000000\n"


def test_an_unknown_size_is_not_invented(tmp_path):
    data = make(tmp_path / "a/b/c/data", {"l.csv": "file,class,xmin,ymin,xmax,ymax\na.jpg,cat,20,10,60,50"})
    with pytest.raises(boxwood.BoxwoodError, match=r"no size for a\.jpg"):
        boxwood.convert(data, tmp_path / "yolo", to="yolo")
    boxwood.convert(data, tmp_path / "coco", to="coco")
    content = json.loads((tmp_path / "coco/annotations/instances.json").read_text())
    assert (content["images"][0]["width"], content["annotations"][0]["bbox"]) == (0, [20, 10, 40, 40])


def test_nothing_is_written_among_the_pictures_of_a_label_file(tmp_path):
    files = {"images/x/a.jpg": None, "images/y/b.jpg": None, "l.json": coco({"a.jpg": [CAT], "b.jpg": []})}
    with pytest.raises(boxwood.BoxwoodError, match="inside the data set"):
        boxwood.convert(make(tmp_path, files) / "l.json", tmp_path / "images/out", to="voc")
    assert boxwood.convert(tmp_path / "l.json", tmp_path / "out", to="voc").images == 2
