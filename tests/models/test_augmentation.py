import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from boxwood.models.augmentation import cropped, zoomed_out

PICTURE = (0, 0, 500, 375)


@given(st.integers(0, 10_000))
def test_zooming_out_keeps_the_whole_picture_and_its_shape(seed):
    x1, y1, x2, y2 = zoomed_out(PICTURE, 4, np.random.default_rng(seed))
    assert x1 <= 0 and y1 <= 0 and x2 >= 500 and y2 >= 375
    assert x2 - x1 <= 2000
    assert np.isclose((x2 - x1) / (y2 - y1), 500 / 375)


@given(st.integers(0, 10_000))
def test_a_crop_is_a_fair_patch_that_holds_an_object(seed):
    x1, y1, x2, y2 = cropped(PICTURE, np.array([[400.0, 20, 480, 100]]), np.random.default_rng(seed))
    assert 0 <= x1 < 440 < x2 <= 500 and 0 <= y1 < 60 < y2 <= 375
    assert x2 - x1 >= 150 and 0.5 <= (x2 - x1) / (y2 - y1) <= 2


def test_crops_vary_even_without_objects_and_end_where_none_can_fit():
    random = np.random.default_rng(0)
    assert len({cropped(PICTURE, np.zeros((0, 4)), random) for _ in range(20)}) > 10
    assert cropped((0, 0, 5000, 50), np.zeros((0, 4)), random) == (0, 0, 5000, 50)
