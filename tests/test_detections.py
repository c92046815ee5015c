import copy
import io
import sys
import weakref

import numpy as np
import pandas
import pytest
from PIL import Image

from boxwood import BoxwoodError, Detections

FOUND = Detections(
    np.array([[10.0, 20, 40, 50], [1, 2, 3, 4]]), np.array([1, 0]), ("cat", "dog"), np.array([0.75, 0.25])
)


def test_a_table_has_a_row_for_each_box():
    first = {"label": "dog", "score": 0.75, "x1": 10, "y1": 20, "x2": 40, "y2": 50}
    assert pandas.DataFrame(FOUND.to_table()).to_dict("records")[0] == first
    assert list(pandas.DataFrame(Detections.empty(("cat",)).to_table())) == list(first)


def test_an_index_or_a_loop_gives_one_box_at_a_time():
    assert [(len(each), *each.names) for each in FOUND] == [(1, "dog"), (1, "cat")]
    assert FOUND[-1].boxes.tolist() == FOUND[FOUND.scores.argmin()].boxes.tolist() == [[1, 2, 3, 4]]


def test_supervision_gets_boxes_scores_and_names(monkeypatch):
    theirs = FOUND.to_supervision()
    assert theirs.area.tolist() == [900, 4]
    assert theirs[theirs.confidence > 0.5]["class_name"].tolist() == ["dog"]
    assert Detections.empty(("cat",)).to_supervision().is_empty()
    monkeypatch.setitem(sys.modules, "supervision", None)
    with pytest.raises(BoxwoodError, match="pip install supervision"):
        FOUND.to_supervision()


def test_a_notebook_gets_the_drawn_file_at_a_modest_size(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (2560, 400), "white").save("a.png")
    found = FOUND.of("a.png").above(0.5)
    monkeypatch.chdir(tmp_path.parent)
    shown = Image.open(io.BytesIO(found._repr_jpeg_()))
    assert shown.size == (1280, 200) and min(shown.getpixel((12, 25))) < 200


@pytest.mark.parametrize(
    "make", [lambda: np.zeros((60, 80, 3), np.uint8), lambda: Image.new("RGB", (80, 60))]
)
def test_results_do_not_keep_their_picture_alive(make):
    picture = make()
    found, watched = FOUND.of(picture), weakref.ref(picture)
    assert np.asarray(found.draw()).any() and not np.asarray(picture).any()
    assert copy.deepcopy(found).picture.source() is None  # as when it is sent to another process
    del picture
    assert watched() is None and found._repr_jpeg_() is None
    with pytest.raises(BoxwoodError, match="Pass it"):
        found.draw()
