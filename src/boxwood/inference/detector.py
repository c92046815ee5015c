"""A trained model, ready to predict."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxwood.boxes import Floats, clip, sides
from boxwood.detections import Detections, check_threshold
from boxwood.errors import BoxwoodError
from boxwood.images import ImageSource, open_image
from boxwood.inference.model_file import read_model
from boxwood.inference.runtime import DETECTIONS, PIXELS, PROPOSALS, open_session
from boxwood.inference.winograd import with_fast_convolutions
from boxwood.parallel import usable_cores
from boxwood.proposals.listed import checked_boxes
from boxwood.views import View


class Detector:
    """What `boxwood.train` and `boxwood.load` return. Several threads may call one at once."""

    def __init__(self, path: Path) -> None:
        model = read_model(path)
        self.path = path
        self.description = model.description
        self.classes = model.description.classes
        self.threshold = model.description.threshold
        # Whether it looks proposals up by the picture's file name, which a decoded picture does not have.
        self.needs_path = bool(model.description.proposer and model.description.proposer.file)
        graph, weights = with_fast_convolutions(model.graph, model.weights, model.description.preprocessing)
        self._session = open_session(graph, weights, threads=min(usable_cores(), 8))

    def predict(
        self, source: ImageSource, threshold: float | None = None, *, proposals: ArrayLike | None = None
    ) -> Detections:
        """The objects on a picture: a path, a PIL image or an RGB array. Best first.

        `threshold` replaces the model's own; 0 gives every box. `proposals`, as (R, 4) boxes, are for a
        model that classifies given regions, in place of those it would search for.
        """
        check_threshold(threshold)
        image = open_image(source)
        view = self.description.preprocessing.view(*image.size)
        inputs: dict[str, NDArray[np.generic]] = {PIXELS: view.render(image)[None]}
        if proposer := self.description.proposer:
            if proposals is None:
                regions = proposer.propose(source if self.needs_path else image)
            else:
                regions = checked_boxes(proposals, "The proposals")
            if len(regions) == 0:
                return Detections.empty(self.classes)
            inputs[PROPOSALS] = view.to_canvas(regions).astype(np.float32)
        elif proposals is not None:
            raise BoxwoodError(
                f"A model of the recipe {self.description.recipe} takes no proposals. Leave them out."
            )
        boxes, scores, labels = self._session.run(DETECTIONS, inputs)
        found = on_picture(boxes, scores, labels, self.classes, view, image.size)
        return found.above(self.threshold if threshold is None else threshold)

    def __repr__(self) -> str:
        return f"Detector({str(self.path)!r}, classes={list(self.classes)}, threshold={self.threshold})"


def on_picture(
    boxes: Floats,
    scores: Floats,
    labels: NDArray[np.int64],
    classes: tuple[str, ...],
    view: View,
    size: tuple[int, int],
) -> Detections:
    """A network's detections, moved from the canvas to a picture of that size. Those in the padding go."""
    boxes = clip(view.to_picture(boxes), *size)
    return Detections(boxes, labels, classes, scores.astype(float))[sides(boxes).min(axis=1) > 0]
