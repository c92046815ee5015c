"""report.html: one file that opens offline."""

from pathlib import Path

from boxwood.evaluation.diagnosis import Diagnosis
from boxwood.files import written_whole
from boxwood.report.subject import Subject

REPORT_NAME = "report.html"


def write_report(
    path: Path, subject: Subject, diagnosis: Diagnosis | None, *, seconds: float | None = None
) -> None:
    score = f"AP {100 * diagnosis.scores.ap:.1f}" if diagnosis else "Nothing was scored."
    with written_whole(path) as scratch:
        scratch.write_text(f"<!doctype html><title>Boxwood report</title><p>{score}", encoding="utf-8")
