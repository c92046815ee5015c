"""What people bring, and the right result."""

import unicodedata

import numpy as np
import pytest
from data.folders import CAT, YOLO_CAT, boxes, coco, kinds, make, read, splits, voc
from PIL import Image

from boxwood.data.reading import read_dataset
from boxwood.errors import BoxwoodError
from boxwood.images import open_image

GOOD = {"good.jpg": None, "good.xml": voc(CAT)}


def test_bad_boxes_are_mended_and_found_by_line(tmp_path):
    bad = [
        ("cat", 5, 5, 5, 9),
        ("cat", 90, 80, 70, 60),
        ("cat", 190, -3, 204, 20),
        CAT,
        ("cat", 300, 0, 320, 9),
    ]
    rows = "".join(f"a.jpg,{','.join(map(str, box))}\n" for box in [CAT, *bad])
    dataset = read(tmp_path, {"a.jpg": None, "a.csv": "filename,class,xmin,ymin,xmax,ymax\n" + rows})
    assert boxes(dataset) == {"a.jpg": [CAT, ("cat", 70, 60, 90, 80), ("cat", 190, 0, 200, 20)]}
    lines = [(problem.kind.name, problem.line) for problem in dataset.problems]
    assert lines == [("OUTSIDE", 7), ("NO_AREA", 3), ("SWAPPED", 4), ("CLIPPED", 5), ("REPEATED", 6)]
    dataset = read(tmp_path / "xml", {"a.jpg": None, "a.xml": voc(CAT, CAT)})
    assert str(dataset.problems[0]).endswith("a.xml:3: cat [20, 10, 60, 50]")


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_before_rotation_land_on_their_object(tmp_path, orientation):
    stored = Image.new("RGB", (200, 100))
    stored.paste("white", CAT[1:])
    stored.getexif()[274] = orientation
    dataset = read(tmp_path, {"a.png": stored, "a.xml": voc(CAT)})
    upright = ("cat", *open_image(tmp_path / "a.png").getbbox())
    assert (boxes(dataset), kinds(dataset)) == ({"a.png": [upright]}, {"TURNED": 1})
    dataset = read(tmp_path, {"a.xml": voc(upright, size=(100, 200))})
    assert (boxes(dataset), kinds(dataset)) == ({"a.png": [upright]}, {})


@pytest.mark.parametrize(
    ("size", "box", "expected", "kind"),
    [
        ((0, 0), CAT, CAT, "WRONG_SIZE"),
        ((100, 200), ("cat", 120, 10, 160, 50), ("cat", 120, 10, 160, 50), "WRONG_SIZE"),
        ((400, 200), ("cat", 200, 100, 380, 180), ("cat", 100, 50, 190, 90), "RESCALED"),
        ((400, 200), CAT, None, "UNCERTAIN_SIZE"),
    ],
)
def test_a_wrong_declared_size(tmp_path, size, box, expected, kind):
    dataset = read(tmp_path, {**GOOD, "a.jpg": None, "a.xml": voc(box, size=size)})
    assert (boxes(dataset).get("a.jpg"), kinds(dataset)) == (expected and [expected], {kind: 1})


def test_pictures_are_found_as_a_person_would(tmp_path):
    accented = unicodedata.normalize("NFD", "Été.JPG")
    names = ["/home/gone/a.jpg", "D:\\set\\B.jpeg", "été.jpg", "v2/c.jpg"]
    pictures = dict.fromkeys(["pics/a.jpg", "pics/b.png", accented, "v1/c.jpg", "v2/c.jpg"])
    strays = {"._a.json": b"\0", "pics/.DS_Store": b"\0", "__MACOSX/a.jpg": b"\0", "notes.json": {"a": 1}}
    dataset = read(tmp_path, {"a.json": coco({name: [CAT] for name in names}), **pictures, **strays})
    assert list(boxes(dataset)) == ["pics/a.jpg", "pics/b.png", accented, "v2/c.jpg"]
    assert kinds(dataset) == {"UNLABELLED": 1}


def test_many_videos_share_their_frames_names(tmp_path):
    files = {f"images/video{n}/0.jpg": None for n in range(12)}
    files |= {f"labels/video{n}/0.txt": f"{n} .5 .5 .2 .2" for n in range(13)}
    dataset = read(tmp_path, files)
    assert {name: own[0][0] for name, own in boxes(dataset).items()} == {
        f"images/video{n}/0.jpg": str(n) for n in range(12)
    }
    assert kinds(dataset)["MISSING_PICTURE"] == 1


@pytest.mark.parametrize(
    "files",
    [
        {"train/a.xml": voc(CAT), "gone.xml": voc(filename="a.jpg")},
        {"train/a.xml": voc(CAT), "val/a.xml": voc()},
        {"train/a.json": coco({"a.jpg": [CAT]}), "val/a.json": coco({"a.jpg": []})},
        {"a.json": coco({"other/a.jpg": [("cat", 1, 1, 9, 9)], "train/a.jpg": [CAT]})},
    ],
)
def test_a_missing_pictures_labels_never_land_on_another(tmp_path, files):
    dataset = read(tmp_path, {"train/a.jpg": None, **files})
    assert (boxes(dataset), kinds(dataset)) == ({"train/a.jpg": [CAT]}, {"MISSING_PICTURE": 1})
    assert splits(dataset) == {"train": ["a"]}


def test_a_label_never_borrows_another_splits_unlabelled_picture(tmp_path):
    dataset = read(tmp_path, {**GOOD, "train/a.xml": voc(CAT), "test/a.jpg": None})
    assert kinds(dataset) == {"MISSING_PICTURE": 1, "UNLABELLED": 1}


def test_a_name_that_fits_two_pictures_is_not_guessed(tmp_path):
    dataset = read(tmp_path, {**GOOD, "labels/a.xml": voc(CAT), "one/a.bmp": None, "two/a.bmp": None})
    assert list(boxes(dataset)) == ["good.jpg"] and "may mean" in dataset.problems[0].detail


def test_a_label_files_own_name_outranks_the_one_inside(tmp_path):
    files = {
        "a.xml": voc(CAT, filename="b.jpg"),
        "b.xml": voc(filename="a.jpg"),
        "1.xml": voc(CAT, filename="c.jpg"),
    }
    dataset = read(tmp_path, {**files, "a.jpg": None, "b.jpg": None, "c.jpg": None})
    assert boxes(dataset) == {"a.jpg": [CAT], "b.jpg": [], "c.jpg": [CAT]}


@pytest.mark.parametrize(
    ("suffix", "good", "bad"),
    [("xml", voc(CAT), voc(CAT)[:-20]), ("txt", YOLO_CAT, "0 .1 oops")],
    ids=["voc", "yolo"],
)
def test_empty_missing_and_broken_files(tmp_path, suffix, good, bad):
    labels = {"good": good, "empty": "", "broken": bad, "cut": good, "gone": good}
    files = {f"{name}.{suffix}": text for name, text in labels.items()} | {
        "classes.txt": "cat",
        "cut.jpg": b"",
    }
    dataset = read(tmp_path, files | dict.fromkeys(["good.jpg", "empty.jpg", "broken.jpg", "bare.jpg"]))
    assert boxes(dataset) == {"good.jpg": [CAT], "empty.jpg": []}
    assert [(problem.kind.name, problem.file.rpartition("/")[2]) for problem in dataset.problems] == [
        ("BROKEN_LABELS", f"broken.{suffix}"),
        ("BROKEN_PICTURE", "cut.jpg"),
        ("MISSING_PICTURE", f"gone.{suffix}"),
        ("UNLABELLED", "bare.jpg"),
    ]


def test_copies_must_agree(tmp_path):
    dataset = read(
        tmp_path, {**GOOD, "good.txt": YOLO_CAT, "test.json": coco({"good.jpg": [("cat", 21, 11, 60, 50)]})}
    )
    assert (len(dataset.samples), splits(dataset), kinds(dataset)) == (1, {"test": ["good"]}, {})
    make(tmp_path, {"good.txt": "0 .5 .5 .2 .2"})
    with pytest.raises(
        BoxwoodError, match=r"test\.json and .*good\.txt disagree.*--format coco or --format yolo"
    ):
        read_dataset(tmp_path)
    dataset = read_dataset(tmp_path, format="voc")
    assert (boxes(dataset), splits(dataset), kinds(dataset)) == ({"good.jpg": [CAT]}, {"test": ["good"]}, {})


def test_two_versions_in_one_format_must_agree(tmp_path):
    with pytest.raises(BoxwoodError, match="disagree"):
        read(tmp_path, {"a.jpg": None, "labels/a.xml": voc(CAT), "labels_old/a.xml": voc()})


def test_class_names(tmp_path):
    names = ["Cat", "cat", "cat ", "giraffe", *["giraffe"] * 10, "girafe", "class 1", "class 2"]
    make(
        tmp_path,
        {"a.jpg": None, "a.xml": voc(*((name, 9 * n, 0, 9 * n + 8, 8) for n, name in enumerate(names)))},
    )
    dataset = read_dataset(tmp_path)
    assert dataset.classes == ("Cat", "cat", "class 1", "class 2", "girafe", "giraffe")
    assert kinds(dataset) == {"SIMILAR_NAMES": 2, "SPACES": 1}
    for choice in ("Cat=cat, cat, girafe=tall", {"Cat": "cat", "cat": "cat", "girafe": "tall"}):
        dataset = read_dataset(tmp_path, classes=choice)
        assert dataset.samples[0].truth.names.tolist() == ["cat", "cat", "cat", "tall"]
        assert kinds(dataset) == {"SPACES": 1}
    with pytest.raises(BoxwoodError, match=r"no class 'dog'\. Choose from: Cat, cat"):
        read_dataset(tmp_path, classes=["dog"])


def test_merging_classes_leaves_no_box_twice(tmp_path):
    dataset = read(tmp_path, {"a.jpg": None, "a.xml": voc(CAT, ("Cat", *CAT[1:]))}, classes="cat,Cat=cat")
    assert (boxes(dataset), kinds(dataset)) == ({"a.jpg": [CAT]}, {"REPEATED": 1})


def test_unlisted_pictures_and_stale_lists(tmp_path):
    dataset = read(
        tmp_path, {**GOOD, "b.jpg": None, "b.xml": voc(), "train.txt": "good\n\ngone\n", "train2.txt": "b"}
    )
    assert (splits(dataset), kinds(dataset)) == ({"train": ["good"]}, {"UNLISTED": 1, "STALE_LIST": 1})
    assert dataset.problems[1].line == 3


@pytest.mark.parametrize(
    ("files", "data", "message"),
    [
        ({}, "nowhere", "does not exist"),
        ({"a.jpg": None}, "", "holds no labels"),
        ({"a.json": ""}, "", r"a\.json is empty or in none"),
        ({"a.zip": b"PK"}, "a.zip", "Unpack it"),
        ({"a.zip": b"PK"}, "", "Unpack it"),
        ({"a.xml": voc(CAT)}, "", "no picture is called 'a'"),
        ({"a.json": '{"images": [\n{"id": 1,, }]}'}, "", r"a\.json as COCO.*line 2"),
        ({"a.json": '{"images": [], "x": ' + "[" * 10**5}, "", "nested too deeply"),
        ({"a.xml": "<annotations>" + "<a>" * 10**5}, "", "nested more than 100 deep"),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>'}, "", "entities"),
        ({"data.yaml": "names: " + "[" * 10**4}, "", r"data\.yaml"),
        ({"data.yaml": "a: &a [x, x]\nnames: [*a, *a]"}, "", "neither a list nor a map"),
    ],
)
def test_refusals_name_the_cause(tmp_path, files, data, message):
    with pytest.raises(BoxwoodError, match=message):
        read_dataset(make(tmp_path, files) / data)


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (make(tmp_path, {"a.json": '{"images": ['}) / "a.json").open("ab") as file:
        file.truncate(3 * 2**30)
    with pytest.raises(BoxwoodError, match="over the limit of 2,048 MB"):
        read_dataset(tmp_path)


def test_reading_changes_nothing(tmp_path):
    def state():
        return {path: path.stat().st_mtime_ns for path in [tmp_path, *tmp_path.rglob("*")]}

    make(tmp_path, GOOD)
    before = state()
    assert read_dataset(tmp_path).samples[0].truth.boxes.dtype == np.float64
    assert state() == before


def test_a_broken_picture_is_named_when_fractions_need_its_size(tmp_path):
    files = {"a.jpg": None, "a.txt": YOLO_CAT, "b.jpg": b"", "b.txt": YOLO_CAT, "classes.txt": "cat"}
    assert kinds(read(tmp_path, files, need_images=False)) == {"BROKEN_PICTURE": 1}
