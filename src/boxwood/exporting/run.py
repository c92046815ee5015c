"""One export: refusing what can be, then writing a file that takes its name only once it has been checked."""

import os
from contextlib import suppress
from pathlib import Path

from boxwood.data.bounds import identity, refuse_inside
from boxwood.data.dataset import Dataset
from boxwood.data.reading import read_dataset
from boxwood.errors import BoxwoodError
from boxwood.exporting.check import check_same_boxes
from boxwood.exporting.outcome import Export
from boxwood.exporting.pictures import some_of
from boxwood.exporting.tuning import write_int8
from boxwood.files import written_whole
from boxwood.inference.detector import Detector
from boxwood.inference.model_file import as_onnx, is_onnx, read_model
from boxwood.training.own_data import data_of_run
from boxwood.training.request import DataChoice

CHECKED_PICTURES = 5


def run(model: Path, out: Path, *, int8: bool, data: DataChoice | None) -> Export:
    _refuse_to_harm(out, model)
    saved, own = read_model(model), data_of_run(model)
    dataset = _read_clear_of(out, data) if data else None
    own_dataset = _read_clear_of(out, own, if_possible=True) if own and own != data else None
    dataset = dataset or own_dataset
    if int8 and dataset is None:
        cause = f"its own, {own.path}, cannot be read" if own else "no metrics.json beside it names its own"
        raise BoxwoodError(f"--int8 needs labelled pictures to calibrate {model}, and {cause}. Give --data.")

    source = Detector(model, "cpu")
    with written_whole(out) as scratch:
        scratch.write_bytes(as_onnx(saved))
        samples = some_of(dataset, dataset.samples, CHECKED_PICTURES) if dataset else []
        checked = check_same_boxes(source, Detector(scratch, "cpu"), [each.path for each in samples])
        outcome = write_int8(saved, source, dataset, scratch) if int8 and dataset else None
    return Export(out, out.stat().st_size, *checked, outcome)


def _refuse_to_harm(out: Path, model: Path) -> None:
    if out.suffix.lower() != ".onnx":
        raise BoxwoodError(f"{out} does not end in .onnx. Give a file's name, such as model.onnx.")
    if identity(out) == identity(model):
        raise BoxwoodError(f"{out} is the model being exported. Give another name.")
    if os.path.lexists(out) and not _is_export(out):
        raise BoxwoodError(f"{out} exists, and is no file that `boxwood export` wrote. Give another name.")


def _is_export(path: Path) -> bool:
    with suppress(OSError, BoxwoodError):
        return path.is_file() and is_onnx(path) and bool(read_model(path))
    return False


def _read_clear_of(out: Path, data: DataChoice, *, if_possible: bool = False) -> Dataset | None:
    """The data set, once it is sure that `out` is no part of it. A run's own may since have moved."""
    refuse_inside(out, Path(data.path))
    try:
        dataset = read_dataset(data.path, format=data.format, classes=data.classes)
    except BoxwoodError:
        if if_possible:
            return None
        raise
    refuse_inside(out, Path(data.path), dataset)
    return dataset
