import re
import shutil

import numpy as np
import pytest
from data.folders import CAT, YOLO_CAT, coco, kinds, make, read, scene, splits, voc
from PIL import Image, ImageEnhance, ImageOps

import boxwood
from boxwood.data.duplicates import WAVES, alike_pairs
from boxwood.data.reading import read_dataset
from boxwood.data.roles import split_in
from boxwood.data.splits import evaluation_split, training_split
from boxwood.errors import BoxwoodError


def labelled(pictures):
    pictures = pictures if isinstance(pictures, dict) else dict.fromkeys(pictures)
    labels = {f"{name}.xml": voc(CAT, size=(0, 0)) for name in pictures}
    return labels | {f"{name}.jpg": picture for name, picture in pictures.items()}


def stems(samples):
    return {sample.path.stem for sample in samples}


@pytest.mark.parametrize(
    ("path", "split"),
    [
        ("annotations/instances_val2017.json", "val"),
        ("test_data/train/images", "train"),
        ("TestImages", "test"),
        ("trainset", "train"),
        ("testimages", "test"),
        ("test/obj_train_data", "test"),
        ("train/val", "val"),
        ("train_val.csv", "trainval"),
        ("image_info_test-dev2017.json", "test"),
        ("train_test_split", None),
        ("latest/contest/interval", None),
    ],
)
def test_split_names(path, split):
    assert split_in(path) == split


def test_choosing_splits(tmp_path):
    lists = {"train.txt": "a\nb\nd", "valid.txt": "c\nd", "test.txt": "d"}
    dataset = read(tmp_path, labelled("abcde") | lists)
    chosen = training_split(dataset, None, 0)
    assert (stems(chosen.train), stems(chosen.validation), chosen.held_out) == ({"a", "b", "e"}, {"c"}, False)
    assert stems(training_split(dataset, "train", 0).train) == {"a", "b"}
    assert [evaluation_split(dataset, name)[0] for name in (None, "validation", "all")] == [
        "test",
        "valid",
        "all",
    ]
    assert kinds(boxwood.check(tmp_path))["LEAK"] == 1
    with pytest.raises(BoxwoodError, match="test split"):
        training_split(dataset, "TEST", 0)
    with pytest.raises(BoxwoodError, match="Choose from: train, valid, test, all"):
        evaluation_split(dataset, "other")


def test_holding_out_is_steady_and_leaves_every_class(tmp_path):
    files = labelled([f"p{n}" for n in range(100)])
    files |= {f"p{n}.xml": voc((f"rare {n}", 1, 1, 9, 9)) for n in range(30)}
    dataset = read(tmp_path, files)
    first, other = (training_split(dataset, None, seed) for seed in (0, 1))
    assert first.held_out and (len(first.train), len(first.validation)) == (90, 10)
    assert stems(first.validation) != stems(other.validation)
    assert {name for sample in first.train for name in sample.truth.names} == set(dataset.classes)
    grown = training_split(read(tmp_path, labelled([f"new{n}" for n in range(10)])), None, 0)
    assert len(stems(first.validation) - stems(grown.validation)) <= 2


def test_copies_and_frames_stay_on_one_side(tmp_path):
    pictures = {}
    for n in range(12):
        original = scene(n)
        copies = [
            original,
            original.reduce(2),
            ImageOps.mirror(original),
            ImageEnhance.Brightness(original.transpose(Image.Transpose.ROTATE_90)).enhance(0.7),
        ]
        pictures |= {f"{k}-copies{n}": copy for k, copy in enumerate(copies)}
        panorama = scene(100 + n, (230, 100))
        pictures |= {f"video{n}-{k}": panorama.crop((5 * k, 0, 200 + 5 * k, 100)) for k in range(4)}
        pictures |= {f"export{n}_jpg.rf.{k}": None for k in range(4)}
    dataset = read(tmp_path, labelled(pictures))
    for seed in range(4):
        chosen = training_split(dataset, None, seed)
        sides = [
            {re.search(r"[a-z]+\d+", stem)[0] for stem in stems(side)}
            for side in (chosen.train, chosen.validation)
        ]
        assert len(chosen.validation) == 16 and sides[0].isdisjoint(sides[1])


def test_a_fixed_camera_still_gets_a_validation_split(tmp_path):
    pictures = {f"p{n}": Image.blend(scene(0), scene(n + 1), 0.15) for n in range(30)}
    chosen = training_split(read(tmp_path, labelled(pictures)), None, 0)
    assert len(chosen.validation) == 3 and "one scene" in chosen.description


def test_leaks_in_the_users_own_splits(tmp_path):
    pictures = {
        "train/a": scene(1),
        "train/b": scene(2),
        "train/c": scene(3),
        "val/d": scene(1).reduce(2),
        "val/e": scene(4),
    }
    make(tmp_path, labelled({**pictures, "test/f": None}))
    shutil.copy(tmp_path / "train/b.jpg", tmp_path / "test/f.jpg")
    chosen = training_split(read_dataset(tmp_path), None, 0)
    assert stems(chosen.train) == {"a", "c"} and "duplicates of test pictures" in chosen.description
    assert [str(leak) for leak in chosen.leaks] == [f"{tmp_path}/val/d.jpg: like {tmp_path}/train/a.jpg"]
    assert kinds(boxwood.check(tmp_path))["LEAK"] == 2


def test_validation_pictures_that_copy_training_ones_do_not_validate(tmp_path):
    train = {f"train/t{n}": scene(n) for n in range(30)}
    chosen = training_split(
        read(tmp_path, labelled(train | {f"val/v{n}": scene(n) for n in range(3)})), None, 0
    )
    assert (len(chosen.train), len(chosen.validation), chosen.held_out, chosen.leaks) == (27, 3, True, ())
    assert stems(chosen.validation) < {f"t{n}" for n in range(30)}
    chosen = training_split(read(tmp_path, labelled([f"val/new{n}" for n in range(4)])), None, 0)
    assert (stems(chosen.validation), chosen.held_out) == ({f"new{n}" for n in range(4)}, False)


def test_copies_of_test_pictures_never_train(tmp_path):
    blank = Image.new("RGB", (200, 100))
    dataset = read(tmp_path, labelled({"train/a": blank, "test/b": blank}))
    with pytest.raises(BoxwoodError, match="only test pictures and duplicates"):
        training_split(dataset, None, 0)


def test_a_picture_damaged_in_its_middle_is_named_and_left_out(tmp_path, capsys):
    make(tmp_path, labelled(["train/a", "train/b", "val/c", "val/d"]))
    for path in (tmp_path / "train/b.jpg", tmp_path / "val/d.jpg"):
        path.write_bytes(path.read_bytes()[:-900] + b"\xff\xc0" * 10 + path.read_bytes()[-880:])
    chosen = training_split(read_dataset(tmp_path), None, 0)
    assert (stems(chosen.train), stems(chosen.validation)) == ({"a"}, {"c"})
    assert "train/b.jpg" in capsys.readouterr().err
    findings = boxwood.check(tmp_path)
    assert (findings.images, kinds(findings)["BROKEN_PICTURE"]) == (2, 2)


BOX = "xmin,ymin,xmax,ymax\n"
YOLO = {f"{folder}.{kind}": None if kind == "jpg" else YOLO_CAT for folder in "ab" for kind in ("jpg", "txt")}


def yolo(*names):
    return {f"images/{name}.jpg": None for name in names} | {f"labels/{name}.txt": YOLO_CAT for name in names}


@pytest.mark.parametrize(
    "files",
    [
        {"a.jpg": None, "b.jpg": None, "l.csv": f"file,usage,{BOX}a.jpg,Train,1,1,9,9\nb.jpg,Test,1,1,9,9"},
        {"a.jpg": None, "b.jpg": None, "l.csv": f"file,type,name,{BOX}a,train,c,1,1,9,9\nb,test,c,1,1,9,9"},
        YOLO | {"splits.csv": "image;partition\na.jpg;train\nb.jpg;test"},
        YOLO | {"train.csv": "a.txt,a.jpg", "test.csv": "label\timage\nb.txt\tb.jpg"},
        yolo("x/a", "y/b") | {"data.yaml": "train: images/x\ntest: images/y\nnc: 1"},
        yolo("x/a", "y/b") | {"data.yaml": "train: images/x\rtest: images/y\rnames:\r- cat\r"},
        yolo("a", "test/b") | {"data.yaml": "train: images\nnames: [cat]"},
        {f"set/{name}": content for name, content in yolo("x/a", "y/b").items()}
        | {f"set/{folder}/classes.txt": "cat" for folder in ("labels", "labels/x", "labels/y")}
        | {"set/data.yaml": "train: images/x\ntest: images/y\nnames: [cat]"},
        # CVAT's exports of two tasks, each of which calls itself `train`.
        {
            f"{split}/{name}": content
            for split, stem in (("train", "a"), ("test", "b"))
            for name, content in {
                "obj.data": "train = data/train.txt",
                "train.txt": f"data/obj_train_data/{stem}.jpg",
                f"obj_train_data/{stem}.jpg": None,
                f"obj_train_data/{stem}.txt": YOLO_CAT,
            }.items()
        },
        {"train/a.jpg": None, "train/instances_Train.json": coco({"a.jpg": [CAT]})}
        | {"test/b.jpg": None, "test/instances_Train.json": coco({"b.jpg": [CAT]})},
        # A trainer's predictions on the test picture.
        yolo("train/a", "test/b")
        | {"runs/detect/predict/b.jpg": None, "runs/detect/predict/labels/b.txt": YOLO_CAT},
    ],
)
def test_test_pictures_are_known_however_they_are_marked(tmp_path, files):
    dataset = read(tmp_path, files)
    assert splits(dataset) == {"train": ["a"], "test": ["b"]}
    assert [sample.path.stem for sample in training_split(dataset, None, 0).train] == ["a"]


def test_a_subset_of_another_kind_does_not_hide_a_test_split(tmp_path):
    tables = {
        f"{split}.csv": f"file,set,{BOX}{name},night,1,1,9,9"
        for split, name in (("train", "a"), ("test", "b"))
    }
    dataset = read(tmp_path, {"a.jpg": None, "b.jpg": None} | tables)
    assert splits(dataset) == {"train": ["a"], "test": ["b"], "night": ["a", "b"]}


def test_the_quick_search_finds_what_comparing_every_pair_finds():
    random = np.random.default_rng(0)
    table = random.normal(size=(3000, WAVES, WAVES))
    queries = table[:300] + 0.3 * random.normal(size=(300, WAVES, WAVES))
    queries, table = (
        (p / np.linalg.norm(p, axis=(1, 2), keepdims=True)).astype(np.float32) for p in (queries, table)
    )
    slow = {tuple(pair) for pair in np.argwhere(queries.reshape(300, -1) @ table.reshape(3000, -1).T >= 0.9)}
    quick = {tuple(pair) for pair in alike_pairs(queries, table)}
    assert len(slow) == 300 and quick <= slow and len(quick) >= 297
