"""What `evaluate --out` leaves: metrics.json and report.html."""

import json
import os
import time
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

from boxwood.errors import BoxwoodError
from boxwood.evaluation.diagnosis import diagnose
from boxwood.evaluation.running import Trial
from boxwood.evaluation.scores import Scores
from boxwood.evaluation.threshold import best_threshold
from boxwood.files import written_whole
from boxwood.progress import say
from boxwood.report.page import REPORT_NAME, write_report
from boxwood.report.rendering import may_replace
from boxwood.report.subject import Subject

if TYPE_CHECKING:
    from boxwood.inference.detector import Detector

METRICS_NAME = "metrics.json"


def refuse_to_replace(out: Path) -> None:
    """Any file but earlier results, such as a run's own."""
    for path, is_ours in ((out / METRICS_NAME, _holds_scores), (out / REPORT_NAME, may_replace)):
        if os.path.lexists(path) and not is_ours(path):
            raise BoxwoodError(f"{path} was not written by `boxwood evaluate`. Give --out another folder.")


def write_results(
    out: Path,
    source: "Detector | Path",
    data: Path,
    trial: Trial,
    *,
    reading: Sequence[str],
    protocol: str,
    iou: float | None,
    started: float,
) -> Scores:
    """`started` is on the scale of `time.monotonic`."""
    if isinstance(source, Path):
        threshold = round(best_threshold([sample.truth for sample in trial.samples], trial.found), 3)
        subject = Subject(data=data, model=None, threshold=threshold)
    else:
        recipe = source.description.recipe
        subject = Subject(data=data, model=str(source.path), threshold=source.threshold, recipe=recipe)
    diagnosis = diagnose(trial.samples, trial.found, subject.threshold, protocol=protocol, iou=iou)
    scores = replace(diagnosis.scores, split=trial.split)
    with written_whole(out / METRICS_NAME) as scratch:
        scratch.write_text(
            json.dumps(scores.to_dict() | diagnosis.to_dict(), indent=2) + "\n", encoding="utf-8"
        )
    subject = replace(
        subject,
        reading=reading,
        split=trial.split,
        leaking=trial.leaking,
        learnt=trial.learnt,
        seconds=time.monotonic() - started,
    )
    write_report(out / REPORT_NAME, subject, diagnosis)
    say(f"The report is {out / REPORT_NAME}.")
    return scores


def _holds_scores(path: Path) -> bool:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(content, dict) and content.keys() >= {field.name for field in fields(Scores)}
