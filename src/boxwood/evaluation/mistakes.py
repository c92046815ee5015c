"""Mistakes by kind, and the AP50 that each kind costs, as in TIDE (Bolya et al., ECCV 2020).

Shapes: D detections, G true boxes, C classes.
"""

from enum import IntEnum

import numpy as np

from boxwood.boxes import Floats, iou
from boxwood.evaluation.matching import Comparison, Indices, Mask
from boxwood.evaluation.scores import class_precisions

MATCH = 0.5
TOUCH = 0.1  # a detection that overlaps no true box by more than this is on background


class Kind(IntEnum):
    MISSED = 0  # the one kind that is a true box's, and not a detection's
    WRONG_CLASS = 1
    LOOSE_BOX = 2
    DUPLICATE = 3
    BACKGROUND = 4
    CLASS_AND_BOX = 5
    RIGHT = 6
    IGNORED = 7  # on a crowd, or on a box that does not count

    @property
    def key(self) -> str:
        return self.name.lower()


MISTAKES = tuple(Kind)[: Kind.RIGHT]


class Mistakes:
    """What became of every detection and true box.

    Surer detections match first, so no kind depends on a threshold, but for which boxes are missed.
    """

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        matches = comparison.match([MATCH])
        self.counted, self.right, self.wrong = matches.counted, matches.right[0], matches.wrong[0]
        self._faults, nearest = _faults(comparison, self.counted)
        self.kinds: Indices = np.select([self.right, self.wrong], [Kind.RIGHT, self._faults], Kind.IGNORED)
        # (D,) the true box that a detection took or nearly took, or -1.
        self.targets: Indices = np.where(self.right, matches.taken[0], nearest)
        # (G,) up to which threshold a true box is found, and up to which it is at least nearly found.
        self.found_until = self._best_score(self.right)
        self.seen_until = self._best_score(self.right | self.wrong)

    def missed(self, threshold: float) -> Mask:
        """(G,) true boxes without even a loose box, or one of the wrong class."""
        return self.counted & (self.seen_until < threshold)

    def tally(self, cuts: Floats) -> Indices:
        """(C, kinds, thresholds) counts at each of some rising thresholds, by the class that a box bears."""
        comparison = self.comparison
        counts = np.zeros((len(comparison.classes), len(Kind), len(cuts) + 1), dtype=np.int64)
        passed = np.searchsorted(cuts, comparison.scores, side="right")
        np.add.at(counts, (comparison.found.labels, self.kinds, passed), 1)
        passed = np.searchsorted(cuts, self.seen_until[self.counted], side="right")
        np.add.at(counts[:, Kind.MISSED], (comparison.truth.labels[self.counted], passed), 1)
        below = counts.cumsum(axis=2)
        tally: Indices = below[..., -1:] - below[..., :-1]
        tally[:, Kind.MISSED] = below[:, Kind.MISSED, :-1]
        return tally

    def confusion(self, threshold: float) -> Indices:
        """(C + 1, C + 1) true class by detected class, where the last of each is nothing.

        Every true box and every detection is counted once.
        """
        comparison, nothing = self.comparison, len(self.comparison.classes)
        kept = comparison.scores >= threshold
        paired = kept & self.right
        paired[self._surest(kept & (self.kinds == Kind.WRONG_CLASS), self.found_until < threshold)] = True
        taken_for = np.full(len(self.counted), nothing)
        taken_for[self.targets[paired]] = comparison.found.labels[paired]
        table = np.zeros((nothing + 1, nothing + 1), dtype=np.int64)
        np.add.at(table, (comparison.truth.labels[self.counted], taken_for[self.counted]), 1)
        np.add.at(table, (nothing, comparison.found.labels[kept & self.wrong & ~paired]), 1)
        return table

    def costs(self) -> dict[Kind, float]:
        """How far AP50 would rise if one kind alone were put right, at every score. They need not add up."""
        comparison, free = self.comparison, np.isinf(self.found_until)
        # An unfound box is credited to the surest detection that nearly took it, even one on a crowd.
        mends = self._surest(~self.right & (self.targets >= 0), free)
        within_reach = ~free
        within_reach[self.targets[mends]] = True
        own = comparison.rankings()

        def ap(rankings: list[Indices], right: Mask, wrong: Mask, counted: Mask) -> float:
            objects, recalls = comparison.objects(counted), comparison.rules.recalls
            table = class_precisions(rankings, right[None], wrong[None], objects, recalls)
            return float(np.nanmean(table)) if objects.any() else 1.0

        mended = {Kind.MISSED: ap(own, self.right, self.wrong, within_reach)}
        for kind in MISTAKES[1:]:
            rows = mends[self._faults[mends] == kind]
            right, labels = self.right.copy(), comparison.found.labels.copy()
            right[rows], labels[rows] = True, comparison.truth.labels[self.targets[rows]]
            rankings = comparison.rankings(labels) if kind == Kind.WRONG_CLASS else own
            mended[kind] = ap(rankings, right, self.wrong & (self._faults != kind), self.counted)
        now = ap(own, self.right, self.wrong, self.counted)
        return {kind: max(0.0, then - now) for kind, then in mended.items()}

    def _best_score(self, among: Mask) -> Floats:
        best, among = np.full(len(self.counted), -np.inf), among & (self.targets >= 0)
        np.maximum.at(best, self.targets[among], self.comparison.scores[among])
        return best

    def _surest(self, among: Mask, boxes: Mask) -> Indices:
        """For each of those true boxes, the surest of those detections that aim at it."""
        rows = np.flatnonzero(among)
        rows = rows[boxes[self.targets[rows]]]
        rows = rows[np.argsort(-self.comparison.scores[rows], kind="stable")]
        return rows[np.unique(self.targets[rows], return_index=True)[1]]


def _faults(comparison: Comparison, counted: Mask) -> tuple[Indices, Indices]:
    """(D,) what is wrong with each detection, supposing it took nothing, and the box that it nearly took."""
    found, truth = comparison.found, comparison.truth
    # The best overlap and its true box: (0) of the detection's own class, (1) of any other.
    best, boxes = np.zeros((2, len(found))), np.zeros((2, len(found)), dtype=np.int64)
    for rows, columns in comparison.blocks():
        overlaps = iou(found.boxes[rows], truth.boxes[columns]) * counted[columns]
        same_class = found.labels[rows, None] == truth.labels[columns]
        both = overlaps * np.stack([same_class, ~same_class])
        best[:, rows], boxes[:, rows] = both.max(axis=2), both.argmax(axis=2) + columns.start
    own, other = best
    loose, misnamed = (own >= TOUCH) & (own < MATCH), other >= MATCH
    faults = np.select(
        [loose, misnamed, own >= MATCH, other <= TOUCH],
        [Kind.LOOSE_BOX, Kind.WRONG_CLASS, Kind.DUPLICATE, Kind.BACKGROUND],
        Kind.CLASS_AND_BOX,
    )
    return faults, np.select([loose, misnamed], list(boxes), -1)
