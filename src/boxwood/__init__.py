"""Train an object detector on a few hundred pictures, on a CPU, in a minute or two."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from boxwood.api.check import check
    from boxwood.api.convert import convert
    from boxwood.api.evaluate import evaluate
    from boxwood.api.explain import explain
    from boxwood.api.export import export
    from boxwood.api.load import load
    from boxwood.api.train import train
    from boxwood.detections import Detections
    from boxwood.errors import BoxwoodError
    from boxwood.inference.detector import Detector
    from boxwood.inference.video import read_video

__all__ = [
    "BoxwoodError",
    "Detections",
    "Detector",
    "check",
    "convert",
    "evaluate",
    "explain",
    "export",
    "load",
    "read_video",
    "train",
]

# Names load on first use, so that `boxwood --help` pays for none of them.
_HOMES = {
    "BoxwoodError": "errors",
    "Detections": "detections",
    "Detector": "inference.detector",
    "check": "api.check",
    "convert": "api.convert",
    "evaluate": "api.evaluate",
    "explain": "api.explain",
    "export": "api.export",
    "load": "api.load",
    "read_video": "inference.video",
    "train": "api.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'boxwood' has no attribute {name!r}")
    return getattr(import_module(f"boxwood.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
