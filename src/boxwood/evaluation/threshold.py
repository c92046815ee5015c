"""Choosing the score below which a detector's boxes are dropped."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boxwood.detections import Detections
from boxwood.evaluation.matching import Comparison, Mask
from boxwood.evaluation.protocols import rules_of

DEFAULT_THRESHOLD = 0.3
FEWEST_OBJECTS = 10
PLATEAU = 0.99  # an F1 within this share of the best is as good: the difference is chance


def can_choose(objects: int, right: Mask) -> bool:
    return objects >= FEWEST_OBJECTS and bool(right.any())


def best_threshold(
    truths: Sequence[Detections], found: Sequence[Detections], *, default: float = DEFAULT_THRESHOLD
) -> float:
    """The middle of the range of thresholds around the best F1 at IoU 0.5, over all classes together.

    With too few objects to choose by, or with none of them found, it is `default`.
    """
    # A user sees every box above the threshold, so no cap applies.
    rules = replace(rules_of("coco", 0.5), capped=False, ignores_difficult=True)
    comparison = Comparison(truths, found, rules)
    matches = comparison.match(rules.ious)
    objects = matches.counted.sum()
    if not can_choose(objects, matches.right):
        return default

    # Any threshold above cuts[i + 1], up to cuts[i], keeps the same boxes and has the F1 f1[i].
    negated, cut_of_box = np.unique(-comparison.scores, return_inverse=True)
    right, wrong = (np.bincount(cut_of_box, mask[0]).cumsum() for mask in (matches.right, matches.wrong))
    f1 = 2 * right / (right + wrong + objects)
    cuts = np.append(-negated, 0)

    best = f1.argmax()
    worse = np.flatnonzero(f1 < PLATEAU * f1[best])
    highest = cuts[worse[worse < best].max(initial=-1) + 1]
    lowest = cuts[worse[worse > best].min(initial=len(f1))]
    return float(lowest + highest) / 2
