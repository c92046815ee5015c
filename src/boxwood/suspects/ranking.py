"""Where detections and labels disagree, likeliest mistake first. D detections and L labels on a picture."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from boxwood.boxes import Floats, area, intersection, iou
from boxwood.data.dataset import Sample
from boxwood.detections import Detections

Kind = Literal["missing", "wrong_class"]

SAME_OBJECT = 0.5  # the IoU from which two boxes are of one object
# Scores are squared first.
FAINTEST = 0.02  # a detection below this score is no opinion
LOWEST_LISTED = 0.1
LISTED_SHARE = 0.5  # of the score that the heads typically give a label, where that is above LOWEST_LISTED
NESTED_DISCOUNT = 0.5  # for a box within or around a label of its class: a part of it, or a group
CLEAR_PREFERENCE = 4  # an exponent: two classes that score alike show only that the head cannot tell
KNOWN_SHARE = 0.4  # of a class's labels; heads that agree with fewer have not learnt the class


@dataclass(frozen=True, slots=True)
class Suspect:
    image: Path
    kind: Kind
    box: tuple[float, ...]  # the label's, or the detection's where the label is missing
    label: str | None
    suggested: str  # the class that the head saw there
    score: float  # from 0 to 1; it orders suspects, and is no probability


@dataclass(frozen=True)
class _Opinions:
    """A head's best scores on each of a picture's labels."""

    own: Floats  # (L,) for the label's class
    rival: Floats  # (L,) for any other
    rival_labels: NDArray[np.int64]


def rank(found: Mapping[Sample, Detections]) -> list[Suspect]:
    """From each picture's detections, by a head that did not learn it."""
    if not found:
        return []
    found = {sample: _squared(each).above(FAINTEST) for sample, each in found.items()}
    opinions = {sample: _opinions(sample.truth, each) for sample, each in found.items()}
    labels = np.concatenate([sample.truth.labels for sample in found])
    own = np.concatenate([each.own for each in opinions.values()])
    agreed = own > np.concatenate([each.rival for each in opinions.values()])
    floor = max(LOWEST_LISTED, LISTED_SHARE * float(np.median(own[agreed])) if agreed.any() else 0)

    # Two labels are granted to each class, so that a rare one, which may be a slip of the pen, is doubted.
    class_count = len(next(iter(found)).truth.classes)
    shares = (np.bincount(labels, agreed, class_count) + 2) / (np.bincount(labels, None, class_count) + 2)
    known = (shares / KNOWN_SHARE).clip(max=1)

    suspects: list[Suspect] = []
    for sample, each in found.items():
        suspects += _missing(sample, each, floor)
        suspects += _misnamed(sample, opinions[sample], known, floor)
    return sorted(suspects, key=lambda suspect: (-suspect.score, suspect.image, suspect.box))


def _squared(found: Detections) -> Detections:
    """`auto`'s scores are square roots, which flatten the gap between a likely class and an unlikely one."""
    assert found.scores is not None
    return replace(found, scores=found.scores**2)


def _opinions(truth: Detections, found: Detections) -> _Opinions:
    assert found.scores is not None
    overlap, same = iou(found.boxes, truth.boxes), found.labels[:, None] == truth.labels  # (D, L)
    # A detection that fits a label of its own class better, as a rider's does on a horse, is no rival.
    at_home = (overlap * same).max(axis=1, initial=0, keepdims=True)
    scores = found.scores[:, None] * (overlap >= SAME_OBJECT)
    rivals = np.vstack([scores * (~same & (overlap > at_home)), np.zeros(len(truth))])  # a row even if D is 0
    return _Opinions(
        (scores * same).max(axis=0, initial=0),
        rivals.max(axis=0),
        np.append(found.labels, 0)[rivals.argmax(axis=0)],
    )


def _misnamed(sample: Sample, opinions: _Opinions, known: Floats, floor: float) -> Iterator[Suspect]:
    truth = sample.truth
    preference = opinions.rival / (opinions.rival + opinions.own).clip(min=FAINTEST)
    # The label vouches that an object is there, so a faint detection counts for more than it would alone.
    scores = np.cbrt(opinions.rival) * preference**CLEAR_PREFERENCE * known[truth.labels]
    if truth.crowd is not None:
        scores[truth.crowd] = 0
    for row in np.flatnonzero(scores >= floor):
        label, suggested = truth.classes[truth.labels[row]], truth.classes[opinions.rival_labels[row]]
        yield _suspect(sample, "wrong_class", truth.boxes[row], label, suggested, scores[row])


def _missing(sample: Sample, found: Detections, floor: float) -> Iterator[Suspect]:
    truth, found = sample.truth, found.above(floor)
    assert found.scores is not None
    order = np.argsort(-found.scores, kind="stable")
    boxes, labels, scores = found.boxes[order], found.labels[order], found.scores[order]
    explained = (iou(boxes, truth.boxes) >= SAME_OBJECT).any(axis=1)
    explained |= np.tril(iou(boxes, boxes) >= SAME_OBJECT, -1).any(axis=1)  # by a surer detection
    shared = intersection(boxes, truth.boxes)  # (D, L)
    if truth.crowd is not None:
        explained |= (shared[:, truth.crowd] >= SAME_OBJECT * area(boxes)[:, None]).any(axis=1)
    nested = shared / np.minimum(area(boxes)[:, None], area(truth.boxes)) * (labels[:, None] == truth.labels)
    scores = scores * (1 - NESTED_DISCOUNT * nested.max(axis=1, initial=0))
    for row in np.flatnonzero(~explained & (scores >= floor)):
        yield _suspect(sample, "missing", boxes[row], None, found.classes[labels[row]], scores[row])


def _suspect(
    sample: Sample, kind: Kind, box: Floats, label: str | None, suggested: str, score: float
) -> Suspect:
    corners = tuple(round(float(value), 2) for value in box)
    return Suspect(sample.path, kind, corners, label, suggested, round(float(score), 4))
