"""The boxes on one picture: the one type for truth and for predictions."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from boxwood.boxes import Floats
from boxwood.errors import BoxwoodError
from boxwood.images import ImageSource, PictureLink, open_image

if TYPE_CHECKING:
    import supervision
    from PIL import Image

_PER_BOX = ("boxes", "labels", "scores", "difficult", "crowd", "areas")
NOTEBOOK_SIDE = 1280  # pixels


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
    picture: PictureLink | None = field(default=None, repr=False)

    @classmethod
    def empty(cls, classes: tuple[str, ...]) -> Detections:
        return cls(np.zeros((0, 4)), np.zeros(0, dtype=np.int64), classes, np.zeros(0))

    @property
    def names(self) -> NDArray[np.str_]:
        """(N,) each box's class name."""
        return np.array([self.classes[label] for label in self.labels], dtype=np.str_)

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: int | slice | Sequence[int] | NDArray[Any]) -> Detections:
        """The boxes that an index, a slice, a mask or a list of indices picks."""
        rows = [rows] if isinstance(rows, int | np.integer) else rows
        columns = {name: getattr(self, name) for name in _PER_BOX}
        return replace(self, **{name: values[rows] for name, values in columns.items() if values is not None})

    def above(self, threshold: float) -> Detections:
        """The boxes that score at least `threshold`."""
        return self if self.scores is None else self[self.scores >= threshold]

    def of(self, source: ImageSource) -> Detections:
        """The same boxes, knowing their picture without keeping it in memory."""
        return replace(self, picture=PictureLink(source))

    def draw(self, source: ImageSource | None = None) -> Image.Image:
        """A copy of the picture with the boxes drawn. By default, of the one that they were found on."""
        from boxwood.report.drawing import draw

        if source is None and self.picture:
            source = self.picture.source()
        if source is None:
            raise BoxwoodError("The picture of these boxes is no longer at hand. Pass it to `draw`.")
        return draw(open_image(source), self)

    def to_table(self) -> dict[str, NDArray[Any]]:
        """One row a box, as the columns that `pandas.DataFrame` and `polars.DataFrame` take."""
        scores = {} if self.scores is None else {"score": self.scores}
        return {
            "label": self.names,
            **scores,
            **dict(zip(("x1", "y1", "x2", "y2"), self.boxes.T, strict=True)),
        }

    def to_supervision(self) -> supervision.Detections:
        try:
            import supervision
        except ImportError as error:
            raise BoxwoodError("supervision is not installed. Run `pip install supervision`.") from error
        return supervision.Detections(
            self.boxes, confidence=self.scores, class_id=self.labels, data={"class_name": self.names}
        )

    def _repr_jpeg_(self) -> bytes | None:
        """What a notebook shows. With None, it shows the text."""
        try:
            image = self.draw()
        except BoxwoodError:
            return None
        image.thumbnail((NOTEBOOK_SIDE, NOTEBOOK_SIDE))
        image.save(file := io.BytesIO(), "JPEG", quality=90, subsampling=0)
        return file.getvalue()


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise BoxwoodError(f"A threshold of {threshold:g} is out of range. Give 0 to 1, such as 0.5.")
