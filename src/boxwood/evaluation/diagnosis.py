"""All that is worked out about a detector from one set of pictures, beyond its score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boxwood.boxes import Floats
from boxwood.data.dataset import Sample
from boxwood.detections import Detections
from boxwood.evaluation.intervals import Intervals, intervals
from boxwood.evaluation.matching import Comparison, Indices
from boxwood.evaluation.mistakes import MISTAKES, Kind, Mistakes
from boxwood.evaluation.protocols import rules_of
from boxwood.evaluation.scores import SIZES, Scores, score_comparison


@dataclass(frozen=True)
class Diagnosis:
    samples: Sequence[Sample]
    found: Sequence[Detections]
    scores: Scores
    intervals: Intervals
    mistakes: Mistakes
    costs: dict[Kind, float]  # of AP50
    threshold: float
    counts: Indices  # (classes, kinds) at the threshold

    def objects_by_size(self) -> dict[str, int]:
        comparison = self.mistakes.comparison
        return {size: int(comparison.counted(areas).sum()) for size, areas in SIZES.items()}

    def to_dict(self) -> dict[str, Any]:
        """What metrics.json holds beside the scores."""
        counts = self.counts.sum(axis=0)
        precision, recall = map(float, precision_and_recall(counts, self.scores.objects))
        return {
            "interval": {"ap": self.intervals.ap, "ap50": self.intervals.ap50},
            "at_threshold": {
                "threshold": self.threshold,
                "precision": None if np.isnan(precision) else precision,
                "recall": recall,
            },
            "errors": {
                kind.key: {"ap50_cost": self.costs[kind], "count": int(counts[kind])} for kind in MISTAKES
            },
        }


def diagnose(
    samples: Sequence[Sample],
    found: Sequence[Detections],
    threshold: float,
    *,
    protocol: str = "coco",
    iou: float | None = None,
) -> Diagnosis:
    """`found` holds each sample's detections at every score."""
    comparison = Comparison([sample.truth for sample in samples], found, rules_of(protocol, iou))
    scores, mistakes = score_comparison(comparison, protocol, by_size=True), Mistakes(comparison)
    counts = mistakes.tally(np.array([threshold]))[..., 0]
    return Diagnosis(
        samples, found, scores, intervals(comparison, scores), mistakes, mistakes.costs(), threshold, counts
    )


def precision_and_recall(counts: Indices, objects: int) -> tuple[Floats, Floats]:
    """From (kinds, ...) counts. Precision is NaN where nothing was detected."""
    right, detected = counts[Kind.RIGHT], counts[Kind.MISSED + 1 : Kind.IGNORED].sum(axis=0)
    return right / np.where(detected, detected, np.nan), right / max(objects, 1)
