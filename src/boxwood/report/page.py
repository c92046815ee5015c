"""report.html: what a detector gets right and wrong, in one file that opens offline."""

import math
import time
from pathlib import Path
from typing import Any

import numpy as np

from boxwood.evaluation.diagnosis import Diagnosis, precision_and_recall
from boxwood.evaluation.mistakes import Kind
from boxwood.report import cautions, charts
from boxwood.report.advice import next_steps
from boxwood.report.gallery import gallery
from boxwood.report.rendering import write_page
from boxwood.report.subject import Subject
from boxwood.report.sweep import sweep
from boxwood.report.wording import KINDS, iou_range

REPORT_NAME = "report.html"
MOST_IN_CONFUSION = 12  # classes
WRITING_SECONDS = 0.06  # to compile the template, fill it and write it


def write_report(
    path: Path, subject: Subject, diagnosis: Diagnosis | None, *, seconds: float | None = None
) -> None:
    """`diagnosis` is None where nothing was scored. `seconds` limits how many pictures are shown."""
    deadline = time.monotonic() + (math.inf if seconds is None else 0.9 * seconds - WRITING_SECONDS)
    training = subject.training
    write_page(
        path,
        "report.html",
        title=subject.data.resolve().name,
        subject=subject,
        seconds=sum(training.seconds.values()) if training else subject.seconds,
        learning=charts.learning_curve(training) if training else None,
        **(_findings(subject, diagnosis, deadline) if diagnosis else {"scores": None}),
    )


def _findings(subject: Subject, diagnosis: Diagnosis, deadline: float) -> dict[str, Any]:
    scores, swept = diagnosis.scores, sweep(diagnosis)
    return {
        "scores": scores,
        "ious": iou_range(scores.ious),
        "intervals": diagnosis.intervals,
        "precision": swept.precision[swept.chosen],
        "recall": swept.recall[swept.chosen],
        "warnings": cautions.warnings(subject, diagnosis),
        "notes": cautions.notes(subject, diagnosis),
        "steps": next_steps(subject, diagnosis, swept),
        "kinds": KINDS,
        "costs": diagnosis.costs,
        "counts": diagnosis.counts.sum(axis=0).tolist(),
        "classes": _classes(diagnosis),
        "objects_by_size": diagnosis.objects_by_size(),
        "by_recall": charts.precision_by_recall(diagnosis),
        "by_threshold": charts.scores_by_threshold(swept),
        "confusion": _confusion(diagnosis),
        "data": {
            "classes": list(scores.per_class),
            "objects": [each.objects for each in scores.per_class.values()],
            "kinds": [name for name, _ in KINDS.values()],
            "cuts": swept.cuts.tolist(),
            "chosen": swept.chosen,
            "counts": [[row.tolist() if row.any() else None for row in rows] for rows in swept.counts],
            "pictures": gallery(diagnosis, swept, deadline),
        },
    }


def _classes(diagnosis: Diagnosis) -> list[dict[str, Any]]:
    """Those with objects or with detections at the threshold."""
    rows = []
    for label, (name, scores) in enumerate(diagnosis.scores.per_class.items()):
        counts = diagnosis.counts[label]
        if scores.objects or counts[: Kind.RIGHT].any():
            precision, recall = precision_and_recall(counts, scores.objects)
            at_threshold = {"precision": precision, "recall": recall if scores.objects else None}
            rows.append({"label": label, "name": name, "scores": scores, **at_threshold})
    return rows


def _confusion(diagnosis: Diagnosis) -> dict[str, Any]:
    """The classes most mixed up, with the rest as one."""
    table, classes = diagnosis.mistakes.confusion(diagnosis.threshold), list(diagnosis.scores.per_class)
    mixed = table[:-1, :-1] - np.diag(table.diagonal()[:-1])
    present = (table.sum(axis=0) + table.sum(axis=1))[:-1]
    order = np.lexsort((-present, -(mixed.sum(axis=0) + mixed.sum(axis=1))))[: np.count_nonzero(present)]
    shown, rest = np.sort(order[:MOST_IN_CONFUSION]), order[MOST_IN_CONFUSION:]
    groups = [*shown[:, None], *([rest] if len(rest) else []), np.array([len(classes)])]
    return {
        "names": [classes[label] for label in shown] + ([f"{len(rest)} more"] if len(rest) else []),
        "rows": [[int(table[np.ix_(true, detected)].sum()) for detected in groups] for true in groups],
        "apart": len(shown),  # past these, the diagonal is not all right
    }
