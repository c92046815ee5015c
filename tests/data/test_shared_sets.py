import numpy as np
import pytest

import boxwood
from boxwood.data.reading import read_dataset
from boxwood.data.splits import evaluation_split, training_split


@pytest.mark.parametrize(
    ("name", "images", "boxes", "splits"),
    [
        ("bccd", 364, 4888, {"train": 205, "trainval": 292, "val": 87, "test": 72}),
        ("raccoon", 200, 217, {"train": 160, "test": 40}),
        ("aquarium", 575, 4233, {"train": 448, "valid": 127}),
        ("voc-sample", 100, 272, {"trainval": 50, "test": 50}),
        ("formats", 100, 273, {"train": 100}),
        ("scoring/toy", 10, 12, {}),
        ("scoring/coco", 100, 839, {"val": 100}),
    ],
)
def test_published_counts(shared, name, images, boxes, splits):
    findings = boxwood.check(shared / name)
    assert (findings.images, findings.boxes, findings.splits) == (images, boxes, splits)


def test_seven_copies_agree(shared):
    def table(folder):
        samples = read_dataset(folder).samples
        rows = [
            (s.path.name, n, *box)
            for s in samples
            for n, box in zip(s.truth.names, s.truth.boxes, strict=True)
        ]
        rows.sort(key=lambda row: (*row[:2], *np.round(row[4:])))
        return [row[:2] for row in rows], np.array([row[2:] for row in rows])

    (names, corners), *others = map(table, (shared / "formats/gts").iterdir())
    assert len(names) == 273 and len(others) == 6
    for other_names, other_corners in others:
        assert other_names == names
        assert np.abs(other_corners - corners).max() <= 1.01


@pytest.mark.parametrize(
    ("name", "options", "split", "count"),
    [("bccd", {}, "trainval", 292), ("bccd", {}, "all", 292), ("raccoon", {"format": "voc"}, None, 160)],
)
def test_training_never_sees_the_test_split(shared, name, options, split, count):
    dataset = read_dataset(shared / name, **options)
    chosen = training_split(dataset, split, seed=0)
    seen = {*chosen.train, *chosen.validation}
    assert len(seen) == count and seen.isdisjoint(evaluation_split(dataset, "test")[1])
