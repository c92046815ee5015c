"""A labelled data set, whichever format it was read from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from boxwood.data.problems import Problem
from boxwood.detections import Detections


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """One picture and its objects. A picture with none is background."""

    path: Path  # may not exist in a data set that was read for its labels alone
    width: int  # of the upright picture
    height: int
    truth: Detections  # labels index the data set's classes
    id: int | str | None = None  # the label file's own id for the picture, where it has one
    size_known: bool = True  # with neither a picture nor a declared size, the size is the boxes' reach


@dataclass(frozen=True)
class Dataset:
    root: Path
    format: str
    classes: tuple[str, ...]
    samples: tuple[Sample, ...]
    splits: Mapping[str, tuple[Sample, ...]] = field(default_factory=dict)  # may overlap: train, trainval
    category_ids: Mapping[str, int | str] = field(default_factory=dict)  # the label file's own, by name
    problems: tuple[Problem, ...] = ()  # all that reading dropped, repaired or doubted, worst first
    split_category_ids: Mapping[str, Mapping[str, int | str]] = field(default_factory=dict)  # may differ
