"""`boxwood.load`."""

from os import PathLike
from pathlib import Path

from boxwood.inference.detector import Detector
from boxwood.inference.model_file import model_path


def load(model: str | PathLike[str] | None = None) -> Detector:
    """Open a run folder or its model file. With neither, a model that finds everyday objects."""
    if model is None:
        from boxwood.training.everyday import everyday_model

        return Detector(everyday_model())
    return Detector(model_path(Path(model)))
