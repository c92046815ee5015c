import csv
from pathlib import Path

import numpy as np
import pytest
import supervision
from inference.commands import make
from pycocotools.coco import COCO

from boxwood.data.reading import read_dataset
from boxwood.images import find_images

FORMATS = ["coco", "voc", "yolo", "csv"]
BOX = [10, 20, 40, 50]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("format", FORMATS)
def test_training_reads_the_labels_with_clean_pictures(predict, format):
    make("in/a/x.jpg", "in/b/x.jpg", "in/x.png")
    predict("in", "--out", "in/drawn")
    Path("in/clip.mp4").touch()
    result = predict("in", "in/drawn/x.png", "--labels", format.upper(), "--out", "out")
    assert result.status == 0 and "leaving out 2 files" in result.err
    dataset = read_dataset("out")
    assert (dataset.format, dataset.problems, list(dataset.splits)) == (format, (), ["train"])
    assert sorted(path.read_bytes() for path in find_images(Path("out"))) == sorted(
        Path("in", name).read_bytes() for name in ("a/x.jpg", "b/x.jpg", "x.png")
    )
    assert sorted(sample.width for sample in dataset.samples) == [100, 101, 102]
    for sample in dataset.samples:
        assert sample.truth.names.tolist() == ["dog"]
        np.testing.assert_allclose(sample.truth.boxes, [BOX], atol=1e-4)


@pytest.mark.parametrize(
    ("format", "reader", "paths"),
    [
        ("coco", "from_coco", ["images", "annotations/instances_train.json"]),
        ("voc", "from_pascal_voc", ["JPEGImages", "Annotations"]),
        ("yolo", "from_yolo", ["images/train", "labels/train", "data.yaml"]),
    ],
)
def test_supervision_reads_the_labels(predict, format, reader, paths):
    make("x.jpg")
    predict("x.jpg", "--labels", format, "--out", "out")
    dataset = getattr(supervision.DetectionDataset, reader)(*(f"out/{path}" for path in paths))
    [(_, pixels, found)] = dataset
    assert pixels.shape == (60, 100, 3) and dataset.classes[found.class_id[0]] == "dog"
    np.testing.assert_allclose(found.xyxy, [BOX], atol=1e-4)


def test_pycocotools_and_a_plain_csv_reader_read_the_labels(predict):
    make("x.jpg")
    predict("x.jpg", "--labels", "coco", "--out", "coco")
    predict("x.jpg", "--labels", "csv", "--out", "csv")
    coco = COCO("coco/annotations/instances_train.json")
    [box] = coco.anns.values()
    assert (box["bbox"], coco.cats[box["category_id"]]["name"]) == ([10, 20, 30, 30], "dog")
    [row] = csv.DictReader(Path("csv/labels.csv").read_text().splitlines())
    assert [float(row[name]) for name in ("xmin", "ymin", "xmax", "ymax")] == BOX


@pytest.mark.parametrize("format", FORMATS)
def test_nothing_is_written_over_labels_or_among_their_pictures(predict, format):
    make("x.jpg", "y.jpg")
    predict("x.jpg", "--labels", format, "--out", "out")
    before, pictures = contents("out"), str(find_images(Path("out"))[0].parent / "more")
    for out in ("out", pictures):
        assert predict("y.jpg", "--out", out).status == 2
        assert predict("y.jpg", "--labels", format, "--out", out).status == 2
    assert contents("out") == before


def test_a_bad_picture_does_not_cost_the_others_their_labels(predict):
    make("in/a.jpg")
    Path("in/b.jpg").write_bytes(Path("in/a.jpg").read_bytes()[:-40])
    assert predict("in", "--labels", "yolo", "--out", "out").status == 2
    assert [sample.path.name for sample in read_dataset("out").samples] == ["a.jpg"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in", "--labels", "coco"], "Give --out"),
        (["in", "--labels", "kitti", "--out", "out"], "coco, voc, csv, yolo"),
        (["in", "--labels", "coco", "--out", "in/out"], "is inside in"),
        (["clip.mp4", "--labels", "coco", "--out", "out"], "clean pictures"),
    ],
)
def test_a_mistake_gets_one_message(predict, arguments, message):
    make("in/x.jpg")
    Path("clip.mp4").touch()
    result = predict(*arguments)
    assert (result.status, result.err.count("\n")) == (2, 1) and message in result.err
