import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from boxwood.views import PADDING_COLOUR, FixedCanvas, ShortSide, View

side = st.integers(1, 3000)


@st.composite
def views(draw):
    left, top = draw(st.floats(-60, 30)), draw(st.floats(-60, 20))
    window = (left, top, draw(st.floats(110, 260)), draw(st.floats(70, 200)))
    canvas = draw(st.integers(90, 200)), draw(st.integers(90, 200))
    return View(window, canvas, mirrored=draw(st.booleans()), upside_down=draw(st.booleans()))


@given(views())
def test_boxes_come_back_from_the_canvas(view):
    boxes = np.array([[3.0, 4.0, 50.5, 61.25], [-5.0, 0.0, 400.0, 1.0]])
    np.testing.assert_allclose(view.to_picture(view.to_canvas(boxes)), boxes, atol=1e-9)


@given(views(), st.sampled_from([1, 2]))
def test_a_box_lands_where_its_pixels_do(view, reduction):
    image = Image.new("RGB", (160, 120))
    image.paste((255, 0, 0), (40, 30, 100, 60))
    rows, columns = np.nonzero(view.render(image.reduce(reduction), image.size)[..., 0] > 127)
    drawn = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    np.testing.assert_allclose(drawn, view.to_canvas(np.array([[40.0, 30, 100, 60]]))[0], atol=0.55)


def test_a_tint_changes_the_picture_and_not_the_padding():
    swap_and_halve = (0, 0.5, 0, 0, 0.5, 0, 0, 0, 0, 0, 1, 10)
    pixels = View((0, 0, 8, 4), (8, 4), tint=swap_and_halve).render(Image.new("RGB", (4, 4), (200, 100, 0)))
    assert pixels[0, 0].tolist() == [50, 100, 10] and tuple(pixels[0, 7]) == PADDING_COLOUR


@given(side, side)
def test_a_fixed_canvas_shows_all_of_a_picture_within_its_stretch(width, height):
    x1, y1, x2, y2 = (
        FixedCanvas(320, 256, 1.5).view(width, height).to_canvas(np.array([[0, 0, width, height]]))[0]
    )
    assert (x1, y1) == (0, 0)
    assert max(x2 / 320, y2 / 256) == pytest.approx(1)
    assert 1 / 1.5001 < (x2 / y2) / (width / height) < 1.5001


@pytest.mark.parametrize(("picture", "canvas"), [((500, 375), (800, 600)), ((500, 100), (1000, 200))])
def test_short_side_follows_fast_rcnn(picture, canvas):
    assert ShortSide(600, 1000).view(*picture).canvas == canvas


def test_what_lies_outside_the_picture_is_padding():
    pixels = View((0, 0, 20, 10), (20, 10)).render(Image.new("RGB", (10, 10), "white"))
    assert (pixels[:, :10] == 255).all()
    assert (pixels[:, 10:] == PADDING_COLOUR).all()
