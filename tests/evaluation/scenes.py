"""Boxes for the tests of scoring."""

from pathlib import Path

import numpy as np

from boxwood import Detections
from boxwood.data.dataset import Sample

CLASSES = ("cat", "dog")


def boxes_of(boxes, scores=None, labels=None, classes=CLASSES, **flags):
    return Detections(
        np.array(boxes, dtype=float).reshape(-1, 4),
        np.array([0] * len(boxes) if labels is None else labels, dtype=np.int64),
        classes,
        None if scores is None else np.array(scores, dtype=float),
        **{name: np.array(values, dtype=bool) for name, values in flags.items()},
    )


def row_of(count, start=0):
    return [[20 * index, 0, 20 * index + 10, 10] for index in range(start, start + count)]


def scene(seed, objects=8, detections=20):
    """Boxes on a coarse grid with coarse scores, so that overlaps, sizes and scores all tie often."""
    random = np.random.default_rng(seed)

    def some(count):
        corners = random.integers(0, 3, (count, 2))
        return np.hstack([corners, corners + random.integers(1, 8, (count, 2))]) * 16

    truths, found = [], []
    for _ in range(random.integers(1, 5)):
        count = random.integers(0 if truths else 1, objects + 1)
        flags = {name: random.random(count) < 0.2 for name in ("crowd", "difficult")}
        truths.append(boxes_of(some(count), None, random.integers(0, 2, count), **flags))
        count = random.integers(0 if found else 1, detections + 1)
        found.append(boxes_of(some(count), random.integers(1, 10, count) / 10, random.integers(0, 2, count)))
    return truths, found


def samples_of(truths, size=(200, 200)):
    """With no files behind them."""
    return [Sample(Path(f"absent/{index}.jpg"), *size, truth) for index, truth in enumerate(truths)]


def simulate(seed, pictures, objects=4):
    """A fair detector on 640 × 480 pictures, of which some are harder than others."""
    random, truths, found = np.random.default_rng(seed), [], []

    def some(count):
        corners = random.uniform(0, 380, (count, 2))
        return np.hstack([corners, corners + random.uniform(20, 100, (count, 2))])

    for _ in range(pictures):
        count, hardness = 1 + random.poisson(objects - 1), random.uniform(0.3, 1.7)
        boxes, labels = some(count), random.integers(0, 2, count)
        seen = random.random(count) > 0.15 * hardness
        near = boxes + random.normal(0, 3 * hardness, (count, 4))
        named = labels ^ (random.random(count) < 0.08)
        scores = np.append(random.uniform(0.2, 1, seen.sum()), random.uniform(0, 0.6 * hardness, count) ** 2)
        truths.append(boxes_of(boxes, None, labels))
        found.append(boxes_of([*near[seen], *some(count)], scores.clip(0, 1), [*named[seen], *labels]))
    return truths, found
