"""How far a score might move on other pictures of the same kind: 95% intervals.

A jackknife gives the score's variance. It leaves out whole pictures, since a picture's objects stand or fall
together. The interval is Wilson's for a proportion with that variance, so it stays within 0 to 1.
"""

import math
from dataclasses import dataclass

import numpy as np

from boxwood.boxes import Floats
from boxwood.evaluation.matching import Comparison
from boxwood.evaluation.scores import Scores, class_precisions

Interval = tuple[float, float]

GROUPS = 20  # of pictures, each left out in turn
FEWEST_PICTURES = 5  # with objects; fewer say nothing of the spread


@dataclass(frozen=True)
class Intervals:
    """None where there are too few pictures."""

    ap: Interval | None
    ap50: Interval | None
    per_class: dict[str, Interval | None]  # of `ap`


def intervals(comparison: Comparison, scores: Scores) -> Intervals:
    rules, rankings = comparison.rules, comparison.rankings()
    matches = comparison.match(rules.ious_with_half)
    labels, pictures = comparison.truth.labels[matches.counted], comparison.truth_pictures[matches.counted]
    occupied = np.unique(pictures)
    if len(occupied) < FEWEST_PICTURES:
        return Intervals(None, None, dict.fromkeys(comparison.classes))
    count = min(GROUPS, len(occupied))
    groups = np.arange(comparison.picture_count) % count
    groups[occupied] = np.arange(len(occupied)) % count  # so that every group holds objects

    def without(group: int) -> Floats:
        kept = groups[comparison.found_pictures] != group
        objects = comparison.objects(matches.counted & (groups[comparison.truth_pictures] != group))
        return class_precisions(rankings, matches.right & kept, matches.wrong & kept, objects, rules.recalls)

    table = np.stack([without(group) for group in range(count)])  # (groups, classes, IoUs)
    levels = len(rules.ious)
    aps, ap50s = table[..., :levels].mean(axis=2), table[..., rules.ious_with_half.index(0.5)]
    per_class: dict[str, Interval | None] = dict.fromkeys(comparison.classes)
    for label, (name, each) in enumerate(scores.per_class.items()):
        if each.ap is not None and len(np.unique(groups[pictures[labels == label]])) >= FEWEST_PICTURES:
            per_class[name] = _interval(each.ap, aps[:, label], each.objects, levels)
    ap = _interval(scores.ap, np.nanmean(aps, axis=1), scores.objects, levels)
    ap50 = _interval(scores.ap50, np.nanmean(ap50s, axis=1), scores.objects, 1)
    if min(rules.ious) >= 0.5:  # then AP is never above AP50
        ap = min(ap[0], ap50[0]), ap[1]
    return Intervals(ap, ap50, per_class)


def _interval(score: float, replicates: Floats, objects: int, levels: int) -> Interval:
    """A limit on the trials keeps a few objects, which may show no variance, from seeming certain."""
    freedom = len(replicates) - 1
    variance, spread = freedom * float(replicates.var()), score * (1 - score)
    most_trials = objects * levels if spread > 0 else objects  # at 0 or 1, an object's IoU levels all agree
    trials = spread / variance if 0 < spread < most_trials * variance else most_trials
    t = 1.96 + 2.4 / freedom + 3.3 / freedom**2  # Student's 97.5% point, to 0.02 from 4 degrees up
    pull = t**2 / trials
    middle, reach = score + pull / 2, math.sqrt(pull * spread + pull**2 / 4)
    return max(0.0, min(score, (middle - reach) / (1 + pull))), min(
        1.0, max(score, (middle + reach) / (1 + pull))
    )
