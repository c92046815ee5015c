"""Choosing the score below which a detector's boxes are dropped."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boxwood.detections import Detections
from boxwood.evaluation.matching import Comparison
from boxwood.evaluation.protocols import rules_of

DEFAULT_THRESHOLD = 0.3
# A poor detector's best F1 often lies among its faintest boxes, where a few are right by luck.
LOWEST_THRESHOLD = 0.05
FEWEST_FOUND = 10  # objects, at the best F1
LOWEST_F1 = 0.2
PLATEAU = 0.99  # an F1 within this share of the best is as good: the difference is chance


def best_threshold(
    truths: Sequence[Detections], found: Sequence[Detections], *, default: float = DEFAULT_THRESHOLD
) -> float:
    """The middle of the range of thresholds around the best F1 at IoU 0.5, over all classes together.

    Where that F1 is poor, or rests on too few found objects, it is `default`.
    """
    # A user sees every box above the threshold, so no cap applies.
    rules = replace(rules_of("coco", 0.5), capped=False, ignores_difficult=True)
    comparison = Comparison(truths, [each.above(LOWEST_THRESHOLD) for each in found], rules)
    matches = comparison.match(rules.ious)
    if not matches.right.any():
        return default

    # Any threshold above cuts[i + 1], up to cuts[i], keeps the same boxes and has the F1 f1[i].
    negated, cut_of_box = np.unique(-comparison.scores, return_inverse=True)
    right, wrong = (np.bincount(cut_of_box, mask[0]).cumsum() for mask in (matches.right, matches.wrong))
    f1 = 2 * right / (right + wrong + matches.counted.sum())
    cuts = np.append(-negated, LOWEST_THRESHOLD)

    best = f1.argmax()
    if right[best] < FEWEST_FOUND or f1[best] < LOWEST_F1:
        return default
    worse = np.flatnonzero(f1 < PLATEAU * f1[best])
    highest = cuts[worse[worse < best].max(initial=-1) + 1]
    lowest = cuts[worse[worse > best].min(initial=len(f1))]
    return float(lowest + highest) / 2
