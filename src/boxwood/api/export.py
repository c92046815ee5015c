"""`boxwood.export`."""

from os import PathLike
from pathlib import Path

from boxwood.data.classes import ClassChoice
from boxwood.errors import BoxwoodError
from boxwood.exporting.outcome import Export
from boxwood.exporting.run import run
from boxwood.inference.detector import Detector
from boxwood.inference.model_file import model_path
from boxwood.training.request import DataChoice


def export(
    model: Detector | str | PathLike[str],
    out: str | PathLike[str],
    *,
    int8: bool = False,
    data: str | PathLike[str] | None = None,
    format: str | None = None,
    classes: ClassChoice | None = None,
) -> Export:
    """Write a detector, or a model's path, as one ONNX file, and check it from picture to boxes.

    `int8` puts heavy layers in integers, as far as accuracy allows. It is calibrated on the run's own data
    set, or on `data`, which `format` and `classes` describe.
    """
    if data is None and (format is not None or classes is not None):
        raise BoxwoodError("--format and --classes describe --data. Give that too, or leave them out.")
    source = None if data is None else DataChoice.of(Path(data), format, classes)
    path = model_path(model.path if isinstance(model, Detector) else Path(model))
    return run(path, Path(out), int8=int8, data=source)
