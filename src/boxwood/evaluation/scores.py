"""Average precision, overall and by class."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from boxwood.boxes import Floats
from boxwood.detections import Detections
from boxwood.evaluation.matching import Comparison, Indices, Mask, Matches
from boxwood.evaluation.protocols import rules_of

SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, math.inf)}  # COCO's areas


@dataclass(frozen=True)
class ClassScores:
    """A class without objects has no scores, and no part in the means."""

    objects: int
    ap: float | None
    ap50: float | None
    recall: float | None  # the share of objects found at any score, averaged over the same IoUs as `ap`


@dataclass(frozen=True)
class Scores:
    """Fractions from 0 to 1, as means over the classes that have objects; 0 if none has."""

    protocol: str
    ious: tuple[float, ...]  # what `ap` is averaged over
    ap: float
    ap50: float
    recall: float
    per_class: dict[str, ClassScores]
    per_size: dict[str, float | None]  # AP; empty unless asked for
    images: int
    objects: int
    max_detections: int | None  # how many counted, for each picture and class
    split: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"ious": [round(iou, 10) for iou in self.ious]}


def score(
    truths: Sequence[Detections],
    found: Sequence[Detections],
    *,
    protocol: str = "coco",
    iou: float | None = None,
    by_size: bool = False,
) -> Scores:
    """Score each picture's detections against its truth, matching classes by name.

    `iou` takes the place of the protocol's own in `ap`. Equal scores rank in the order given.
    """
    return score_comparison(Comparison(truths, found, rules_of(protocol, iou)), protocol, by_size=by_size)


def score_comparison(comparison: Comparison, protocol: str, *, by_size: bool) -> Scores:
    rules, rankings = comparison.rules, comparison.rankings()
    ious, own = rules.ious_with_half, slice(len(rules.ious))

    def by_class(matches: Matches) -> dict[str, ClassScores]:
        counts = comparison.objects(matches.counted)
        table = class_precisions(rankings, matches.right, matches.wrong, counts, rules.recalls)
        results = dict.fromkeys(comparison.classes, ClassScores(0, None, None, None))
        for name, ranking, objects, aps in zip(results, rankings, counts.tolist(), table, strict=True):
            if objects:
                recall = matches.right[own, ranking].sum(axis=1).mean() / objects
                results[name] = ClassScores(
                    objects, float(aps[own].mean()), float(aps[ious.index(0.5)]), float(recall)
                )
        return results

    per_class = by_class(comparison.match(ious))
    return Scores(
        protocol=protocol,
        ious=rules.ious,
        ap=_mean([each.ap for each in per_class.values()]) or 0.0,
        ap50=_mean([each.ap50 for each in per_class.values()]) or 0.0,
        recall=_mean([each.recall for each in per_class.values()]) or 0.0,
        per_class=per_class,
        per_size={
            size: _mean([each.ap for each in by_class(comparison.match(ious, areas)).values()])
            for size, areas in (SIZES.items() if by_size else ())
        },
        images=comparison.picture_count,
        objects=sum(each.objects for each in per_class.values()),
        max_detections=comparison.cap,
    )


def class_precisions(
    rankings: Sequence[Indices], right: Mask, wrong: Mask, objects: Indices, recalls: Sequence[float] | None
) -> Floats:
    """(T, D) outcomes of all detections -> (classes, T) AP; NaN for a class without objects."""
    table = np.full((len(rankings), len(right)), np.nan)
    for label in np.flatnonzero(objects).tolist():
        ranking = rankings[label]
        outcomes = right.take(ranking, axis=1), wrong.take(ranking, axis=1)
        table[label] = precision_curves(*outcomes, objects[label], recalls).mean(axis=1)
    return table


def precision_curves(right: Mask, wrong: Mask, objects: int, recalls: Sequence[float] | None) -> Floats:
    """(T, D) outcomes of one class's detections, surest first -> (T, recalls) the best precision at each."""
    precision = np.zeros((len(right), objects))
    for level in range(len(right)):
        # Precision rises only at a right detection, so those alone shape its envelope.
        places = np.flatnonzero(right[level][right[level] | wrong[level]]) + 1
        precision[level, : len(places)] = np.arange(1, len(places) + 1) / places
    envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    if recalls is None:
        return envelope
    return envelope[:, np.searchsorted(np.arange(1, objects + 1) / objects, recalls)]


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
