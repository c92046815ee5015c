"""`boxwood.evaluate`."""

import time
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from boxwood.data.bounds import refuse_inside
from boxwood.data.classes import ClassChoice
from boxwood.data.reading import read_dataset
from boxwood.errors import BoxwoodError
from boxwood.evaluation.protocols import rules_of
from boxwood.evaluation.running import run_trial
from boxwood.evaluation.scores import Scores

if TYPE_CHECKING:
    from boxwood.inference.detector import Detector


def evaluate(
    model: "Detector | str | PathLike[str] | None",
    data: str | PathLike[str],
    *,
    detections: str | PathLike[str] | None = None,
    split: str | None = None,
    protocol: str = "coco",
    iou: float | None = None,
    format: str | None = None,
    classes: ClassChoice | None = None,
    out: str | PathLike[str] | None = None,
) -> Scores:
    """Score a detector or a model's path, or else a COCO file of `detections`, against labelled `data`.

    `split` defaults to the test split, else the validation split, else every picture. `protocol` is
    "coco", "voc07" or "voc12", and `iou` replaces its own. `out` is a folder for metrics.json and
    report.html.
    """
    started, data = time.monotonic(), Path(data)
    rules_of(protocol, iou)  # refuse a bad option before the work
    source: Detector | Path
    if model is None and detections is not None:
        source = Path(detections)
    elif model is None or detections is not None:
        raise BoxwoodError("Give one thing to score: a model (--model) or a file (--detections).")
    elif isinstance(model, str | PathLike):
        from boxwood.api.load import load  # scoring a file needs no runtime

        source = load(model)
    else:
        source = model
    dataset = read_dataset(data, format=format, need_images=not isinstance(source, Path))
    if out is None:
        trial = run_trial(source, data, dataset, split=split, classes=classes, protocol=protocol)
        return trial.scores(protocol, iou)

    from boxwood.report.results import refuse_to_replace, write_results  # pages take a moment to import
    from boxwood.report.wording import reading_options

    refuse_inside(Path(out), data, dataset)
    refuse_to_replace(Path(out))
    trial = run_trial(source, data, dataset, split=split, classes=classes, protocol=protocol)
    reading = reading_options(format, classes)
    return write_results(
        Path(out), source, data, trial, reading=reading, protocol=protocol, iou=iou, started=started
    )
