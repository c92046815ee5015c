"""Cutting a large picture into overlapping tiles, and making one result of what is found on them.

Two views' boxes are one object if they agree on the part of the picture that both views show. Two boxes of
one view never are: the network's own suppression has judged those.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from boxwood.boxes import Floats, area, clip, intersection, iou, sides
from boxwood.detections import Detections
from boxwood.errors import BoxwoodError
from boxwood.views import Resizing, View

MAX_TILES = 20_000
OVERLAP = 0.2  # the least share of a tile that its neighbour shows too
MARGIN = 0.015  # a box that ends within this share of a tile from a seam may go on beyond it
SAME = 0.5  # the IoU from which two views' boxes are one object
INSIDE = 0.8  # the share of a cut box that must lie in another to be a piece of it
CREDIBLE = 0.25  # below this share of an object's best score, a box has no say in the object's extent
BLURRED = 24  # canvas pixels: what is smaller in the whole view is left to the tiles

_OUTWARD = np.array([-1, -1, 1, 1])


def tile_views(resizing: Resizing, size: tuple[int, int], tile: tuple[int, int] | None) -> list[View]:
    """The whole picture's view, then those of its tiles, row by row. Sizes are (width, height)."""
    whole = resizing.view(*size)
    if tile is None or (tile[0] >= size[0] and tile[1] >= size[1]):
        return [whole]
    lefts, tops = map(_starts, size, tile)
    if len(lefts) * len(tops) > MAX_TILES:
        raise BoxwoodError(
            f"Tiles of {tile[0]} × {tile[1]} pixels cut a picture of {size[0]} × {size[1]} into more than "
            f"{MAX_TILES:,}. Choose larger tiles."
        )
    first = resizing.view(*tile)
    x1, y1, x2, y2 = first.window
    return [whole, *(View((x1 + x, y1 + y, x2 + x, y2 + y), first.canvas) for y in tops for x in lefts)]


def _starts(length: int, tile: int) -> list[int]:
    spare = max(0, length - tile)
    starts: list[int] = np.linspace(
        0, spare, 1 + math.ceil(spare / (tile * (1 - OVERLAP))), dtype=int
    ).tolist()
    return starts


def merge_tiles(views: Sequence[View], founds: Sequence[Detections], size: tuple[int, int]) -> Detections:
    """Each object once, best first, from each view's detections in picture pixels. Threshold afterwards."""
    if len(views) == 1:
        return founds[0]
    windows = clip(np.array([view.window for view in views], dtype=float), *size)
    frames = [_Frame.of(window, size) for window in windows]
    neighbours = [np.flatnonzero(intersection(window[None], windows)[0]).tolist() for window in windows]
    starts = np.cumsum([0, *map(len, founds)]).tolist()
    links = [
        (strength, starts[at] + row, starts[other] + column)
        for at in range(len(views))
        for other in neighbours[at]
        if other > at
        for strength, row, column in _links(founds[at], frames[at], founds[other], frames[other])
    ]
    boxes = np.concatenate([found.boxes for found in founds])
    labels = np.concatenate([found.labels for found in founds])
    scores = np.concatenate([_scores(found) for found in founds])
    cut = np.concatenate([frame.cuts(f.boxes).any(axis=1) for frame, f in zip(frames, founds, strict=True)])
    seen_in = np.repeat(np.arange(len(views)), np.diff(starts))
    # These only keep their object's place in their view, lest a close neighbour be taken for it.
    silent = np.concatenate(
        [
            _seen_better(found.boxes, views[at], frames[at], [frames[n] for n in neighbours[at] if n])
            for at, found in enumerate(founds)
        ]
    )

    objects = _join(links, np.where(silent, -1, scores).tolist(), seen_in.tolist())
    best = [rows[0] for rows in objects]
    merged = Detections(boxes[best], labels[best], founds[0].classes, scores[best])
    for index, rows in enumerate(objects):
        if len(rows) > 1:
            merged.boxes[index] = _extent(boxes[rows], cut[rows], seen_in[rows] > 0)
    return merged[np.argsort(-scores[best], kind="stable")]


@dataclass(frozen=True, slots=True)
class _Frame:
    window: Floats  # (4,) the part of the picture that a view shows
    clear: Floats  # (4,) the part of that away from seams; without end at the picture's own edges

    @classmethod
    def of(cls, window: Floats, size: tuple[int, int]) -> "_Frame":
        inset = np.where(window == [0, 0, *size], -np.inf, MARGIN * np.tile(sides(window), 2))
        return cls(window, window - inset * _OUTWARD)

    def cuts(self, boxes: Floats) -> NDArray[np.bool_]:
        """(N, 4) whether each side of each box reaches a seam."""
        return np.asarray((boxes - self.clear) * _OUTWARD > 0)


def _seen_better(boxes: Floats, view: View, frame: _Frame, tiles: Sequence[_Frame]) -> NDArray[np.bool_]:
    """(N,) which boxes to leave to another tile: one that shows them larger, or with fewer sides cut."""
    cuts = frame.cuts(boxes)
    is_whole = np.isinf(frame.clear).all()
    blurred = is_whole & (sides(view.to_canvas(boxes)).max(axis=1) < BLURRED)
    better = np.zeros(len(boxes), dtype=bool)
    for tile in tiles:
        there = tile.cuts(boxes)
        shown = ((boxes - tile.window) * _OUTWARD <= 0).all(axis=1) & (there <= cuts).all(axis=1)
        better |= shown & (blurred | (there < cuts).any(axis=1))
    return better


def _links(
    first: Detections, first_frame: _Frame, second: Detections, second_frame: _Frame
) -> Iterator[tuple[float, int, int]]:
    """The pairs of two views' boxes that may be one object: a strength, and each one's row."""
    low = np.maximum(first_frame.window[:2], second_frame.window[:2])
    high = np.minimum(first_frame.window[2:], second_frame.window[2:])
    a, b = (found.boxes.clip(np.tile(low, 2), np.tile(high, 2)) for found in (first, second))
    rows, columns = np.flatnonzero(area(a)), np.flatnonzero(area(b))
    first, second, a, b = first[rows], second[columns], a[rows], b[columns]
    likeness = iou(a, b)  # (R, C)
    if np.isinf(first_frame.clear).all():
        # A tile's piece of a round or slanted object fills only some of the whole view's box there.
        cuts, crosses = second_frame.cuts(second.boxes), second_frame.cuts(first.boxes)
        piece = (intersection(a, b) > INSIDE * area(b)) & (crosses @ cuts.T)
        likeness = np.maximum(likeness, SAME * piece)
    row, column = np.nonzero((likeness >= SAME) & (first.labels[:, None] == second.labels))
    # Scores count too, or one of the faint boxes around a sure one would take its partner.
    strengths = likeness[row, column] ** 2 * np.sqrt(_scores(first)[row] * _scores(second)[column])
    return zip(strengths.tolist(), rows[row].tolist(), columns[column].tolist(), strict=True)


def _join(links: list[tuple[float, int, int]], scores: list[float], seen_in: list[int]) -> list[list[int]]:
    """Each object's credible rows, best first; a row that scores below 0 never is. Strong links go first."""
    groups = [{view: row} for row, view in enumerate(seen_in)]  # an object has at most one box a view
    tops, homes = scores.copy(), list(range(len(scores)))
    for _, one, other in sorted(links, reverse=True):
        small, large = sorted((homes[one], homes[other]), key=lambda home: len(groups[home]))
        # A faint box may join an object, but may not then tie it to another.
        faint = any(scores[row] < CREDIBLE * tops[homes[row]] > 0 for row in (one, other))
        if faint or not groups[small].keys().isdisjoint(groups[large].keys()):
            continue
        for row in groups[small].values():
            homes[row] = large
        groups[large] |= groups[small]
        groups[small] = {}
        tops[large] = max(tops[large], tops[small])
    return [
        sorted((row for row in group.values() if scores[row] >= CREDIBLE * top), key=lambda row: -scores[row])
        for group, top in zip(groups, tops, strict=True)
        if group and top >= 0
    ]


def _extent(boxes: Floats, cut: NDArray[np.bool_], in_tile: NDArray[np.bool_]) -> Floats:
    """(4,) from one object's boxes, best first: a tile's if uncut, else the whole view's, else all pieces."""
    for entire in (boxes[~cut & in_tile], boxes[~cut]):
        if len(entire):
            return np.asarray(entire[0])
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def _scores(found: Detections) -> Floats:
    assert found.scores is not None
    return found.scores
