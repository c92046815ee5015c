"""`boxwood.evaluate`."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from boxwood.data.classes import ClassChoice
from boxwood.errors import BoxwoodError
from boxwood.evaluation.running import score_split
from boxwood.evaluation.scores import Scores
from boxwood.report.metrics import metrics_path, write_metrics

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
    "coco", "voc07" or "voc12", and `iou` replaces its own. `out` is a folder for metrics.json.
    """
    target = None if out is None else metrics_path(Path(out), Path(data))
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
    scores = score_split(
        source, Path(data), split=split, protocol=protocol, iou=iou, format=format, classes=classes
    )
    if target:
        write_metrics(scores, target)
    return scores
