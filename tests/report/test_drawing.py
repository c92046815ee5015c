import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from boxwood import Detections
from boxwood.report import drawing, fonts
from boxwood.report.drawing import colour_of, draw


def drawn(boxes, name="cat", size=(320, 240)):
    boxes = np.array(boxes, dtype=float).reshape(-1, 4)
    found = Detections(boxes, np.zeros(len(boxes), dtype=np.int64), (name,), np.full(len(boxes), 0.9))
    blank = Image.new("RGB", size, "white")
    picture = np.array(draw(blank, found))
    assert blank.getcolors() == [(size[0] * size[1], (255, 255, 255))]
    return picture


def test_a_box_is_outlined_where_it_is_and_named_above():
    picture = drawn([[100, 80, 200, 160]])
    assert {tuple(picture[y, x]) for x, y in [(100, 120), (200, 120), (150, 160)]} == {colour_of(0)}
    assert (picture[84:156, 104:196] == 255).all()
    assert (picture[66:76, 102:140].max(axis=2) < 100).any()


def test_a_name_at_the_corner_stays_on_the_picture():
    def ink(picture):
        return (picture == 0).all(axis=2).sum()

    assert (
        ink(drawn([[310, 0, 320, 10]], size=(320, 2000)))
        == ink(drawn([[50, 50, 60, 60]], size=(320, 2000)))
        > 0
    )


def test_names_do_not_bury_a_crowd():
    grid = [[x, y, x + 14, y + 14] for x in range(0, 300, 20) for y in range(0, 220, 20)]
    picture = drawn(grid)
    assert sum((picture[y + 7, x + 7] != 255).any() for x, y, *_ in grid) <= 3


def test_names_in_other_scripts_are_not_drawn_as_blanks():
    if not fonts.can_write("кот"):
        pytest.skip("needs a font with Cyrillic")
    assert (drawn([[50, 50, 99, 99]], "кот") != drawn([[50, 50, 99, 99]], "пёс")).any()


def test_a_name_that_no_font_has_is_numbered():
    assert (drawn([[50, 50, 99, 99]], "\U0010fff0") == drawn([[50, 50, 99, 99]], "class 1")).all()


def test_the_first_classes_differ_clearly_in_colour():
    colours = np.array([drawing.colour_of(label) for label in range(8)])
    assert np.abs(colours[:, None] - colours).max(axis=2)[np.triu_indices(8, 1)].min() > 45


@given(
    st.tuples(*[st.integers(1, 300)] * 2),
    st.lists(st.tuples(*[st.floats(-50, 400)] * 4), max_size=4),
    st.text(),
)
def test_anything_can_be_drawn_at_the_pictures_own_size(size, corners, name):
    boxes = np.sort(np.reshape(corners, (-1, 2, 2)), axis=1)
    assert drawn(boxes, name, size).shape == (size[1], size[0], 3)
