"""`boxwood.load`."""

from os import PathLike
from pathlib import Path

from boxwood.inference.detector import Detector
from boxwood.inference.model_file import model_path


def load(model: str | PathLike[str] | None = None, *, device: str | None = None) -> Detector:
    """Open a run folder, its model file or an exported one. With none, a model that finds everyday objects.

    `device` is "cpu", "cuda" or one GPU such as "cuda:1". The default is CUDA if onnxruntime can use it.
    """
    if model is None:
        from boxwood.training.everyday import everyday_model

        return Detector(everyday_model(), device)
    return Detector(model_path(Path(model)), device)
