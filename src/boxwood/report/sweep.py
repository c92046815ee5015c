"""Counts of mistakes at each threshold that the page offers."""

from dataclasses import dataclass

import numpy as np

from boxwood.boxes import Floats
from boxwood.evaluation.diagnosis import Diagnosis, precision_and_recall
from boxwood.evaluation.matching import Indices


@dataclass(frozen=True)
class Sweep:
    cuts: Floats  # (K,) rising thresholds
    chosen: int  # the place of the report's own among them
    counts: Indices  # (classes, kinds, K)
    precision: Floats  # (K,) over all classes together
    recall: Floats

    def f_score(self, recall_weight: float = 1) -> Floats:
        """(K,) F1, or with a weight of 2, F2."""
        precision: Floats = np.nan_to_num(self.precision)
        weight = recall_weight * recall_weight
        total: Floats = (weight * precision + self.recall).clip(min=1e-12)
        return (1 + weight) * self.recall / total * precision


def sweep(diagnosis: Diagnosis) -> Sweep:
    scores = diagnosis.mistakes.comparison.scores
    low, high = scores.min(initial=0), scores.max(initial=1)  # a file of detections may use another scale
    cuts = np.union1d(np.round(low + (high - low) * np.arange(1, 100) / 100, 6), [diagnosis.threshold])
    counts = diagnosis.mistakes.tally(cuts)
    precision, recall = precision_and_recall(counts.sum(axis=0), diagnosis.scores.objects)
    return Sweep(cuts, int(np.searchsorted(cuts, diagnosis.threshold)), counts, precision, recall)
