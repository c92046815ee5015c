import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxwood import BoxwoodError, Detections
from boxwood.boxes import clip, iou, sides
from boxwood.inference.tiles import OVERLAP, merge_tiles, tile_views
from boxwood.views import FixedCanvas, ShortSide

RESIZINGS = [FixedCanvas(320, 320), FixedCanvas(320, 256, max_stretch=1), ShortSide(300, 500, 32)]
SIZE, TILE = (2000, 1500), (400, 400)
VIEWS = tile_views(RESIZINGS[0], SIZE, TILE)


def detections(boxes, scores, labels=None):
    labels = np.zeros(len(boxes), dtype=np.int64) if labels is None else labels
    return Detections(
        np.array(boxes, dtype=float).reshape(-1, 4), labels, ("a", "b"), np.array(scores, float)
    )


def ideal(view, truth, smallest=0):
    """What a view shows of each object, unless that is under `smallest` canvas pixels."""
    x1, y1, x2, y2 = view.window
    boxes = truth.boxes.clip([x1, y1] * 2, [x2, y2] * 2)
    return detections(boxes, truth.scores, truth.labels)[sides(view.to_canvas(boxes)).min(axis=1) > smallest]


def scene(rng, size, count, most_overlap):
    """Objects from specks to most of the picture."""
    halves = np.exp(rng.uniform(np.log(4), np.log(600), (count, 1))) * rng.uniform(0.6, 1, (count, 2))
    centres = rng.uniform(0, size, (count, 2))
    boxes = clip(np.hstack([centres - halves, centres + halves]), *size)
    boxes = boxes[np.triu(iou(boxes, boxes), 1).max(axis=0) <= most_overlap]
    return detections(boxes, rng.uniform(0.6, 1, len(boxes)), rng.integers(0, 2, len(boxes)))


def assert_each_once(found, truth, least_iou=0.999):
    overlaps = iou(truth.boxes, found.boxes) * (truth.labels[:, None] == found.labels)
    assert len(found) == len(truth)
    assert overlaps.max(axis=1).min() >= least_iou


@given(
    st.sampled_from(RESIZINGS),
    *[st.tuples(st.integers(low, 3000), st.integers(low, 3000)) for low in (1, 200)],
)
def test_tiles_cover_the_picture_and_overlap(resizing, size, tile):
    whole, *tiles = tile_views(resizing, size, tile)
    assert [whole] == tile_views(resizing, size, None) == [resizing.view(*size)]
    assert bool(tiles) == (tile[0] < size[0] or tile[1] < size[1])
    for axis in range(2 * bool(tiles)):
        starts = sorted({view.window[axis] for view in tiles})
        assert starts[0] == 0 and starts[-1] == max(0, size[axis] - tile[axis])
        assert (np.diff(starts) <= tile[axis] * (1 - OVERLAP) + 1).all()


def test_too_many_tiles_are_refused():
    with pytest.raises(BoxwoodError, match="larger tiles"):
        tile_views(RESIZINGS[0], (10_000, 10_000), (32, 32))


@given(st.integers(0, 10**6), st.sampled_from(RESIZINGS), st.sampled_from([0, 30, 10**6]))
def test_an_ideal_detector_finds_each_object_once(seed, resizing, smallest_in_whole):
    rng = np.random.default_rng(seed)
    size = tuple(rng.integers(500, 2000, 2).tolist())
    # Without the whole view, two large objects that both fill a seam cannot be told apart.
    truth = scene(rng, size, 40, most_overlap=0.6 if smallest_in_whole < 100 else 0)
    whole, *tiles = views = tile_views(resizing, size, TILE)
    founds = [ideal(whole, truth, smallest_in_whole), *(ideal(view, truth) for view in tiles)]
    found = merge_tiles(views, founds, size)
    assert_each_once(found, truth)
    assert (np.diff(found.scores) <= 0).all()


@given(st.integers(0, 10**6))
def test_loose_boxes_and_faint_ones_around_them_change_nothing_sure(seed):
    rng = np.random.default_rng(seed)
    truth = scene(rng, SIZE, 30, most_overlap=0)

    def noisy(view):
        seen = ideal(view, truth, smallest=2)
        boxes = np.tile(seen.boxes, (4, 1))
        spread = np.repeat([0.01, 0.1, 0.3, 0.45], len(seen))[:, None]
        boxes += rng.uniform(-spread, spread, boxes.shape) * np.tile(sides(boxes), 2)
        scores = np.concatenate([rng.uniform(0.5, 1, len(seen)), rng.uniform(0, 0.1, 3 * len(seen))])
        return detections(clip(boxes, *SIZE), scores, np.tile(seen.labels, 4))

    assert_each_once(merge_tiles(VIEWS, [noisy(view) for view in VIEWS], SIZE).above(0.3), truth, 0.9)


def test_a_crowd_that_overlaps_itself_is_kept():
    corners = np.mgrid[200:800:15, 200:800:50].reshape(2, -1).T  # neighbours have an IoU of 0.6
    truth = detections(
        np.hstack([corners, corners + 60]), np.random.default_rng(0).uniform(0.3, 1, len(corners))
    )
    assert_each_once(merge_tiles(VIEWS, [ideal(view, truth) for view in VIEWS], SIZE), truth)


def test_the_pieces_of_a_long_slanted_object_are_one():
    points = np.linspace([100, 150], [1800, 1300], 2000)

    def piece(view):
        shown = points[((points >= view.window[:2]) & (points <= view.window[2:])).all(axis=1)]
        return detections([[*shown[0], *shown[-1]]], [0.9]) if len(shown) > 1 else detections([], [])

    assert_each_once(merge_tiles(VIEWS, [piece(view) for view in VIEWS], SIZE), piece(VIEWS[0]))


def test_an_empty_picture_gives_nothing():
    assert merge_tiles(VIEWS, [Detections.empty(("a",))] * len(VIEWS), SIZE).boxes.shape == (0, 4)
