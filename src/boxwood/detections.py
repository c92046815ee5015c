"""The boxes on one picture: the one type for truth and for predictions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxwood.boxes import Floats
from boxwood.errors import BoxwoodError

_PER_BOX = ("boxes", "labels", "scores", "difficult", "crowd", "areas")


@dataclass(frozen=True, slots=True, eq=False)
class Detections:
    """N boxes, as [x1, y1, x2, y2] in continuous pixels of the upright original picture."""

    boxes: Floats  # (N, 4)
    labels: NDArray[np.int64]  # (N,) indices into `classes`
    classes: tuple[str, ...]
    scores: Floats | None = None  # (N,) in [0, 1]; truth has none
    difficult: NDArray[np.bool_] | None = None  # (N,) VOC's flag; None if no box has it
    crowd: NDArray[np.bool_] | None = None  # (N,) COCO's `iscrowd`; None if no box has it
    areas: Floats | None = None  # (N,) COCO's mask areas, which decide its size ranges

    @classmethod
    def empty(cls, classes: tuple[str, ...]) -> Detections:
        return cls(np.zeros((0, 4)), np.zeros(0, dtype=np.int64), classes, np.zeros(0))

    @property
    def names(self) -> NDArray[np.str_]:
        """(N,) each box's class name."""
        return np.array([self.classes[label] for label in self.labels], dtype=np.str_)

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: slice | Sequence[int] | NDArray[Any]) -> Detections:
        """The boxes that a slice, a mask or a list of indices picks."""
        columns = {name: getattr(self, name) for name in _PER_BOX}
        return replace(self, **{name: values[rows] for name, values in columns.items() if values is not None})

    def above(self, threshold: float) -> Detections:
        """The boxes that score at least `threshold`."""
        return self if self.scores is None else self[self.scores >= threshold]


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise BoxwoodError(f"A threshold of {threshold:g} is out of range. Give 0 to 1, such as 0.5.")
