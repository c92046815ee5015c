"""Choosing how finely `auto` looks: the sizes with the best expected AP for the objects and the time.

A size is the side of a square of the same area. Work is counted in operations at the processor's full rate.
The expectation is a product of factors, each fitted by hand to validation scores on several kinds of data.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boxwood.boxes import Floats, area, sides
from boxwood.data.dataset import Sample

# Coarse steps, so that a second run finds the first one's features.
SIZES = (224, 256, 288, 320, 384, 448, 512, 640, 768, 896, 1024)
MEANING_SIZES = (96, 112, 128, 160, 192, 224, 256, 288, 320, 384, 448, 512, 640)
TILE_CANVAS = 640
TILES = (448, 640, 896, 1280, 1792, 2560)  # in a picture's pixels
SMALLEST_CROP = 256
MOST_ENLARGEMENT = 1.5

FIRST_VIEW_SHARE = 0.42  # of a picture's work, at most
QUICK_PREDICTION = 5.1e9  # the most work on one picture under `prefer=speed`
EPOCHS_TO_TUNE = 100  # of the whole network, that the time must allow
SHORTEST_EPOCH = 100  # pictures: fewer need as many steps

HALF_SEEN = 15  # an object of this many pixels on the canvas scores half of what a large one does
HALF_UNDERSTOOD = 60  # likewise for the size of the canvas that the transformer sees
HALF_LEARNT = 0.7  # likewise for epochs
PRICE_OF_WORK = 0.055  # twice the work must earn 4%: it halves the views, and the speed of prediction
SEAMS = 0.93  # what tiles keep of the score
WORTH_OF_DATA = 0.2  # AP grows with this power of the share of a picture that is learnt


class Sizes(NamedTuple):
    size: int
    meaning_size: int
    tile: int  # 0 for none


@dataclass(frozen=True)
class Objects:
    """A data set's N objects, or a fair part of them. Each class weighs alike, as it does in AP."""

    sizes: Floats  # (N,) in their pictures' pixels
    lengths: Floats  # (N,) the longer sides
    picture_sizes: Floats  # (N,)
    weights: Floats  # (N,) summing to 1
    usual_picture: float

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> "Objects":
        pictures = np.sqrt([sample.width * sample.height for sample in samples])
        boxes = np.concatenate([sample.truth.boxes for sample in samples])
        labels = np.concatenate([sample.truth.labels for sample in samples])
        some = slice(None, None, len(labels) // 5000 + 1)
        # A class of a few stray boxes is seldom scored, and should not set the plan.
        weights = 1 / (np.bincount(labels)[labels[some]] + 10)
        return cls(
            np.sqrt(area(boxes[some])),
            sides(boxes[some]).max(axis=1),
            np.repeat(pictures, [len(sample.truth) for sample in samples])[some],
            weights / weights.sum(),
            float(np.median(pictures)),
        )

    def seen(self, size: int, tile: int) -> float:
        """From 0 to 1: how well they show on a canvas."""
        odds = (self.sizes * self._scales(size, tile) / HALF_SEEN) ** 2.5
        return float(self.weights @ (odds / (1 + odds))) if len(odds) else 1.0

    def crop(self, size: int, tile: int) -> int:
        """The side of a part of the canvas that holds most objects, with their surroundings. 0 for all."""
        if len(self.weights) == 0:
            return 0
        lengths = self.lengths * self._scales(size, tile)
        long = np.quantile(lengths, 0.85, weights=self.weights, method="inverted_cdf")
        side = max(SMALLEST_CROP, 32 * math.ceil(1.6 * long / 32))
        return side if side < size else 0

    def _scales(self, size: int, tile: int) -> Floats:
        return np.asarray(size / np.minimum(self.picture_sizes, tile or math.inf))


def choices(
    objects: Objects, size: int | None, meaning_size: int | None, tile: int | None
) -> Iterator[Sizes]:
    """All that agree with what the user gave. Tiles are for pictures that the largest canvas shrinks."""
    usual = objects.usual_picture
    worth_tiling = [side for side in TILES if usual * TILE_CANVAS / side > SIZES[-1]]
    for each_tile in [tile] if tile is not None else [0] if size else [0, *worth_tiling]:
        fitting = [side for side in SIZES if side <= MOST_ENLARGEMENT * (each_tile or usual)] or [SIZES[0]]
        for each_size in [size] if size else [TILE_CANVAS] if each_tile and not tile else fitting:
            smaller = [side for side in MEANING_SIZES if side <= each_size] or [each_size]
            for each_meaning in [meaning_size] if meaning_size else smaller:
                yield Sizes(each_size, each_meaning, each_tile)


def expected_score(sizes: Sizes, objects: Objects, work: float, *, cached: bool, quick: bool) -> float:
    """For comparing sizes, given the `work` that time allows on a picture. Under 0 where they do not fit."""
    size, meaning_size, tile = sizes
    tiles = max(1, objects.usual_picture / tile) ** 2 if tile else 1
    view = _meaning_work(meaning_size) + 3.5e4 * size**2
    use = _use_work(objects.crop(size, tile) or size)
    prediction = tiles * (_meaning_work(meaning_size) + 5e4 * size**2)
    first_view = 0 if cached else view
    excess = max(first_view / (FIRST_VIEW_SHARE * work), prediction / QUICK_PREDICTION if quick else 0)
    if excess > 1:
        return -excess

    covered = min(1, max(1, FIRST_VIEW_SHARE * work / view) / tiles)
    epochs = (work - first_view * tiles * covered) / use
    return float(
        objects.seen(size, tile)
        * (1 + objects.seen(meaning_size, tile))
        / (1 + (HALF_UNDERSTOOD / meaning_size) ** 2)
        / (1 + HALF_LEARNT / epochs)
        * covered**WORTH_OF_DATA
        * (SEAMS if tile else 1)
        / (tiles * view + use) ** PRICE_OF_WORK
    )


def has_time_to_tune(sizes: Sizes, all_work: float, picture_count: int) -> bool:
    """Whether the backbone should learn too. Without a limit on time, the user chooses."""
    step = 4 * _meaning_work(sizes.meaning_size) + 2e5 * sizes.size**2 + _use_work(sizes.size)
    return EPOCHS_TO_TUNE * max(picture_count, SHORTEST_EPOCH) * step <= all_work < math.inf


def _use_work(side: int) -> float:
    """The head's, to learn from one view once."""
    return 7.5e4 * side**2


def _meaning_work(size: int) -> float:
    tokens = (size / 16) ** 2
    return 4.6e7 * tokens + 3e4 * tokens**2  # the linear layers, and attention
