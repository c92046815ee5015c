"""The report's curves, as points in a square of side 100 for its template to draw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from boxwood.evaluation.diagnosis import Diagnosis
from boxwood.evaluation.scores import precision_curves
from boxwood.report.subject import Training
from boxwood.report.sweep import Sweep

MOST_LINES = 8  # that a reader can tell apart
PERCENTS = ("0%", "25%", "50%", "75%", "100%")


@dataclass(frozen=True)
class Chart:
    across: str
    up: str
    x_ticks: Sequence[str]  # evenly spaced, from end to end
    y_ticks: Sequence[str]
    lines: list[tuple[str, str]]  # name and SVG points
    mark: float | None = None  # where an upright line stands


def precision_by_recall(diagnosis: Diagnosis) -> Chart:
    """The commonest classes, at IoU 0.5."""
    mistakes, comparison = diagnosis.mistakes, diagnosis.mistakes.comparison
    objects, rankings = comparison.objects(mistakes.counted), comparison.rankings()
    recalls = np.linspace(0, 1, 201).tolist()
    lines = []
    for label in sorted(np.argsort(-objects, kind="stable")[: min(MOST_LINES, np.count_nonzero(objects))]):
        rows = rankings[label]
        curve = precision_curves(
            mistakes.right[None, rows], mistakes.wrong[None, rows], objects[label], recalls
        )
        lines.append((comparison.classes[label], _points(recalls, curve[0])))
    return Chart("Recall", "Precision", PERCENTS, PERCENTS, lines)


def scores_by_threshold(sweep: Sweep) -> Chart:
    low, high = math.floor(sweep.cuts[0]), max(1, math.ceil(sweep.cuts[-1]))
    across = (sweep.cuts - low) / (high - low)
    curves = {"Precision": sweep.precision, "Recall": sweep.recall, "F1": sweep.f_score()}
    lines = [(name, _points(across, curve)) for name, curve in curves.items()]
    return Chart("Threshold", "All classes", _ticks(low, high), PERCENTS, lines, 100 * across[sweep.chosen])


def learning_curve(training: Training) -> Chart | None:
    losses = np.array(training.losses, dtype=float)
    highest = losses[np.isfinite(losses)].max(initial=0)
    if len(losses) < 2 or highest <= 0:
        return None
    unit = 10 ** math.floor(math.log10(highest))
    top = unit * next(step for step in (1.2, 1.6, 2, 3, 4, 6, 8, 10) if step * unit >= highest)
    line = _points(np.linspace(0, 1, len(losses)), losses / top)
    return Chart("Share of the steps", "Training loss", PERCENTS, _ticks(0, top), [("Loss", line)])


def _ticks(low: float, high: float) -> list[str]:
    return [f"{tick:.4g}" for tick in np.linspace(low, high, 5)]


def _points(across: ArrayLike, up: ArrayLike) -> str:
    """From fractions of each axis. Unknown values are left out."""
    pairs = np.column_stack([across, up])
    return " ".join(f"{100 * x:.1f},{100 - 100 * y:.1f}" for x, y in pairs[np.isfinite(pairs[:, 1])].tolist())
