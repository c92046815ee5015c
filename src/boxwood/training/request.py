"""What the user asked of a run, checked before anything slow begins."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from boxwood.data.classes import ClassChoice
from boxwood.errors import BoxwoodError

SHORTEST_SECONDS = 5
SCRATCH = "scratch"


class DataChoice(msgspec.Struct, frozen=True):
    """What `read_dataset` needs to read the same pictures again."""

    path: str  # absolute
    format: str | None
    classes: str | list[str] | dict[str, str] | None

    @classmethod
    def of(cls, path: Path, format: str | None, classes: ClassChoice | None) -> "DataChoice":
        if classes is not None and not isinstance(classes, str):
            classes = dict(classes) if isinstance(classes, Mapping) else list(classes)
        return cls(str(path.absolute()), format, classes)


class Request(msgspec.Struct, frozen=True, kw_only=True):
    """None stands for what was not given, which a resumed run takes from its first start."""

    recipe: str | None = None
    settings: Mapping[str, Any] = {}
    backbone_files: Mapping[str, str] = {}  # the user's own copies of weights, by timm name
    start_from: str | None = None  # a model's absolute path, or "scratch"
    seconds: float | None = None
    epochs: int | None = None
    train_split: str | None = None
    device: str | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        if self.seconds is not None and self.epochs is not None:
            raise BoxwoodError("--time and --epochs each set the run's length. Give only one.")
        if self.seconds is not None and self.seconds < SHORTEST_SECONDS:
            raise BoxwoodError(f"{self.seconds:g} seconds is too short to train anything. Try --time 60s.")
        if self.epochs is not None and self.epochs < 1:
            raise BoxwoodError(f"{self.epochs} epochs would train nothing. Give 1 or more.")
        if not 0 <= (self.seed or 0) < 2**63:
            raise BoxwoodError(f"The seed {self.seed} is out of range. Give a small whole number, 0 or more.")

    def with_paths_settled(self) -> "Request":
        """So that it holds in any working folder. A backbone given as a file becomes that file's name."""
        settings, files = dict(self.settings), dict(self.backbone_files)
        for key, value in self.settings.items():
            if key.endswith("backbone") and (file := Path(str(value))).suffix == ".safetensors":
                if not file.is_file():
                    raise BoxwoodError(f"There is no file {file}. Give a backbone's weights, or its name.")
                settings[key], files[file.stem] = file.stem, str(file.absolute())
        start_from = self.start_from
        if start_from is not None and start_from != SCRATCH:
            start_from = str(Path(start_from).absolute())
        return msgspec.structs.replace(self, settings=settings, backbone_files=files, start_from=start_from)


def merged_settings(settings: Mapping[str, object] | None, **named: object) -> dict[str, object]:
    """The settings, with those that have an argument of their own on top, where that was given."""
    merged = {**(settings or {}), **{key: value for key, value in named.items() if value is not None}}
    return {key: value.item() if isinstance(value, np.generic) else value for key, value in merged.items()}
