"""Matching detections to true boxes, over a whole data set at once.

Shapes: D detections, G true boxes, P pairs that overlap enough to match, T IoU thresholds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from boxwood.boxes import Floats, area, intersection, iou
from boxwood.detections import Detections
from boxwood.evaluation.protocols import Protocol

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

COCO_CAP = 100
OVERLAPS_AT_ONCE = 1_000_000  # bounds memory on a picture of thousands of objects


@dataclass(frozen=True)
class Matches:
    taken: NDArray[np.int32]  # (T, D) the true box that each detection took, or -1
    right: Mask  # (T, D) took a box that counts
    wrong: Mask  # (T, D) took none; a detection that is neither right nor wrong is ignored
    counted: Mask  # (G,) the true boxes that a detector has to find


class Comparison:
    """Every picture's truth and detections in flat arrays, with the pairs that could match.

    Classes are the truth's, matched by name. Detections of any other class are left out.
    """

    def __init__(self, truths: Sequence[Detections], found: Sequence[Detections], rules: Protocol) -> None:
        if len(truths) != len(found):
            raise ValueError(f"{len(truths)} pictures of truth, but {len(found)} of detections")
        self.rules = rules
        self.picture_count = len(truths)
        self.classes = tuple(dict.fromkeys(name for names in _class_lists(truths) for name in names))
        self.truth, self.truth_pictures = _flatten(truths, self.classes)
        self._crowd = _flags(self.truth.crowd, len(self.truth))
        self._ignored = ignored_boxes(self.truth, rules)

        # COCO's cap of 100 would make a crowded picture impossible to get right, so it grows with the crowd.
        _, crowds = np.unique(self._groups(self.truth, self.truth_pictures), return_counts=True)
        self.cap = max(COCO_CAP, 2 * int(crowds.max(initial=0))) if rules.capped else None

        detections, pictures = _flatten(found, self.classes)
        assert detections.scores is not None
        groups = self._groups(detections, pictures)
        order = np.lexsort((-detections.scores, groups))
        if self.cap:
            order = order[_place_in_run(groups[order]) < self.cap]
        # By picture, then class, then falling score.
        self.found, self.found_pictures = detections[order], pictures[order]
        self.scores = detections.scores[order]
        self._rounds = self._plan_rounds(*self._pairs())

    def match(self, ious: Sequence[float], areas: tuple[float, float] | None = None) -> Matches:
        """Let each detection, surest first, take the free box that it overlaps most.

        With `areas`, boxes outside that range are ignored, as are detections outside it that took none.
        """
        counted = self.counted(areas)
        may_be_wrong = _within(area(self.found.boxes), areas) if areas else True
        floors = np.minimum(ious, 1 - 1e-10)[:, None]  # equal boxes can round to an IoU just under 1
        free = np.ones((len(ious), len(self.truth)), dtype=bool)
        taken = np.full((len(ious), len(self.found)), -1, dtype=np.int32)

        for detections, boxes, overlaps, starts in self._rounds:
            # A detection's pairs run from worst to best, and any box that counts beats any ignored one.
            merit = np.arange(len(boxes)) + counted[boxes] * len(boxes)
            open_pairs = (overlaps >= floors) & free[:, boxes]  # (T, P)
            best = np.maximum.reduceat(np.where(open_pairs, merit, -1), starts, axis=1)
            level, column = np.nonzero(best >= 0)
            pair = best[level, column] % len(boxes)
            taken[level, detections[pair]] = boxes[pair]
            free[level, boxes[pair]] = self._ignored[boxes[pair]]  # an ignored box absorbs any number

        right = np.append(counted, False)[taken]
        return Matches(taken, right, (taken < 0) & may_be_wrong, counted)

    def counted(self, areas: tuple[float, float] | None = None) -> Mask:
        """(G,) the true boxes that a detector has to find."""
        assert self.truth.areas is not None
        return ~self._ignored & (_within(self.truth.areas, areas) if areas else True)

    def blocks(self) -> Iterator[tuple[slice, slice]]:
        """Some of one picture's detections, and all its true boxes, for every picture that has both."""
        edges = np.arange(self.picture_count + 1)
        truth_spans = pairwise(np.searchsorted(self.truth_pictures, edges).tolist())
        found_spans = pairwise(np.searchsorted(self.found_pictures, edges).tolist())
        for (first_box, last_box), (first, last) in zip(truth_spans, found_spans, strict=True):
            if first_box < last_box:
                step = max(1, OVERLAPS_AT_ONCE // (last_box - first_box))
                for start in range(first, last, step):
                    yield slice(start, min(start + step, last)), slice(first_box, last_box)

    def rankings(self, labels: Indices | None = None) -> list[Indices]:
        """Each class's detections, surest first. `labels` take the place of their own."""
        labels = self.found.labels if labels is None else labels
        ends = np.bincount(labels, minlength=len(self.classes)).cumsum()
        return np.split(np.lexsort((-self.scores, labels)), ends)[:-1]

    def objects(self, among: Mask) -> Indices:
        """How many of those true boxes each class has."""
        return np.bincount(self.truth.labels[among], minlength=len(self.classes))

    def _groups(self, boxes: Detections, pictures: Indices) -> Indices:
        """One number for each picture and class: matching never crosses either."""
        return pictures * len(self.classes) + boxes.labels

    def _pairs(self) -> tuple[Indices, Indices, Floats]:
        """(P,) detections, true boxes and their overlaps."""
        floor = min(0.5, *self.rules.ious)
        none = np.zeros(0, dtype=np.int64)
        pairs: list[tuple[Indices, Indices, Floats]] = [(none, none, np.zeros(0))]
        for found, truth in self.blocks():
            overlaps = self._overlaps(found, truth)
            rows, columns = np.nonzero(overlaps >= floor)
            pairs.append((rows + found.start, columns + truth.start, overlaps[rows, columns]))
        detections, boxes, overlaps = (np.concatenate(column) for column in zip(*pairs, strict=True))
        return detections, boxes, overlaps

    def _overlaps(self, rows: slice, columns: slice) -> Floats:
        """(D, G) on one picture; 0 for a pair that the rules forbid."""
        found, truth, crowd = self.found.boxes[rows], self.truth.boxes[columns], self._crowd[columns]
        same_class = self.found.labels[rows, None] == self.truth.labels[columns]
        overlaps: Floats = iou(found, truth) * (same_class & ~crowd)
        if self.rules.best_box_only:
            overlaps *= np.arange(len(truth)) == overlaps.argmax(axis=1)[:, None]
        if crowd.any():  # a detection is on a crowd by the share of itself that lies inside
            inside = intersection(found, truth[crowd]) / area(found).clip(min=1e-12)[:, None]
            overlaps[:, crowd] = inside * same_class[:, crowd]
        return overlaps

    def _plan_rounds(
        self, detections: Indices, boxes: Indices, overlaps: Floats
    ) -> list[tuple[Indices, Indices, Floats, Indices]]:
        """Round n holds the pairs of each group's n-th candidate. Groups share no box, so they run as one."""
        candidates, candidate_of_pair = np.unique(detections, return_inverse=True)
        turns = _place_in_run(self._groups(self.found, self.found_pictures)[candidates])[candidate_of_pair]
        order = np.lexsort((overlaps, detections, turns))  # stable: a tie goes to the later box, as in COCO
        return [
            (detections[rows], boxes[rows], overlaps[rows], _run_starts(detections[rows]))
            for rows in np.split(order, _run_starts(turns[order]))[1:]
        ]


def ignored_boxes(truth: Detections, rules: Protocol) -> Mask:
    """(G,) the true boxes that a detector need not find."""
    difficult = truth.difficult if rules.ignores_difficult else None
    return _flags(truth.crowd, len(truth)) | _flags(difficult, len(truth))


def _class_lists(pictures: Sequence[Detections]) -> list[tuple[str, ...]]:
    return list(dict.fromkeys(picture.classes for picture in pictures))


def _flatten(pictures: Sequence[Detections], classes: tuple[str, ...]) -> tuple[Detections, Indices]:
    """All boxes of the given classes as one `Detections` with every column filled, and each box's picture."""
    parts = [*pictures, Detections.empty(())]  # concatenate needs at least one
    index = {name: label for label, name in enumerate(classes)}
    relabel = {
        names: np.array([index.get(name, -1) for name in names], dtype=np.int64)
        for names in _class_lists(parts)
    }
    flat = Detections(
        np.concatenate([part.boxes for part in parts], dtype=np.float64),
        np.concatenate([relabel[part.classes][part.labels] for part in parts]),
        classes,
        np.concatenate([np.ones(len(part)) if part.scores is None else part.scores for part in parts]),
        np.concatenate([_flags(part.difficult, len(part)) for part in parts]),
        np.concatenate([_flags(part.crowd, len(part)) for part in parts]),
        np.concatenate([_areas(part) for part in parts]),
    )
    known = flat.labels >= 0
    return flat[known], np.repeat(np.arange(len(parts)), [len(part) for part in parts])[known]


def _areas(part: Detections) -> Floats:
    """The stated areas, and the box's own where none is stated."""
    own = area(part.boxes)
    return own if part.areas is None else np.where(np.isnan(part.areas), own, part.areas)


def _flags(values: Mask | None, count: int) -> Mask:
    return np.zeros(count, dtype=bool) if values is None else values


def _within(values: Floats, limits: tuple[float, float]) -> Mask:
    return (values >= limits[0]) & (values <= limits[1])


def _run_starts(keys: Indices) -> Indices:
    """Where each run of equal keys begins. Keys are not negative."""
    return np.flatnonzero(np.diff(keys, prepend=-1))


def _place_in_run(keys: Indices) -> Indices:
    """Sorted keys [3, 3, 7, 7, 7] -> [0, 1, 0, 1, 2]."""
    return np.arange(len(keys)) - np.searchsorted(keys, keys)
