"""A trained model, ready to predict."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from boxwood.boxes import Floats, clip, sides
from boxwood.detections import Detections, check_threshold
from boxwood.errors import BoxwoodError
from boxwood.images import ImageSource, open_image
from boxwood.inference.model_file import read_model
from boxwood.inference.opening import open_views
from boxwood.inference.runtime import (
    DETECTIONS,
    GRAPH_ERRORS,
    PIXELS,
    PROPOSALS,
    CpuNetwork,
    Weights,
    cuda_session,
    network_cores,
)
from boxwood.inference.tiles import merge_tiles
from boxwood.inference.winograd import with_fast_convolutions
from boxwood.parallel import ordered_map
from boxwood.proposals.listed import checked_boxes
from boxwood.views import View

SMALLEST_TILE = 32


class Detector:
    """What `boxwood.train` and `boxwood.load` return. Several threads may call one at once."""

    def __init__(self, path: Path, device: str | None = None) -> None:
        model = read_model(path)
        self.path = path
        self.description = model.description
        self.classes = model.description.classes
        self.threshold = model.description.threshold
        self.learnt = model.learnt
        on_gpu = cuda_session(model.graph, model.weights, device)
        self.device = (device or "cuda") if on_gpu else "cpu"
        try:
            self._network = on_gpu or CpuNetwork(
                *with_fast_convolutions(model.graph, model.weights, model.description.preprocessing),
                cores=network_cores(),
            )
        except GRAPH_ERRORS as error:
            raise BoxwoodError(
                f"onnxruntime cannot run {path} ({error}). Copy the file again, or upgrade onnxruntime."
            ) from error

    def predict(
        self,
        source: ImageSource,
        threshold: float | None = None,
        *,
        proposals: ArrayLike | None = None,
        tile: int | None = None,
    ) -> Detections:
        """The objects on a picture: a path, a PIL image or an RGB array. Best first.

        `threshold` replaces the model's own; 0 gives every box. `tile`, a side in the picture's pixels,
        replaces the model's own tiles; 0 turns them off. `proposals`, as (R, 4) boxes, are for a model that
        classifies given regions, in place of those it would search for.
        """
        check_threshold(threshold)
        image, size, views = open_views(source, self.description.preprocessing, self.tile_size(tile))
        regions = self._regions(source, proposals)
        found = merge_tiles(views, [self._detect(image, size, view, regions) for view in views], size)
        return found.above(self.threshold if threshold is None else threshold).of(source)

    def predict_frames(
        self, frames: Iterable[ImageSource], threshold: float | None = None, *, tile: int | None = None
    ) -> Iterator[Detections]:
        """`predict` for each of any number of pictures, in order, a few at a time on all cores."""
        check_threshold(threshold)
        self.tile_size(tile)
        # A path would be taken letter by letter, and an array row by row.
        if isinstance(frames, str | PathLike | Image.Image) or getattr(frames, "shape", ())[2:] in (
            (3,),
            (4,),
        ):
            raise BoxwoodError(
                "predict_frames takes many pictures, and was given one file or picture. "
                "Give a list, or boxwood.read_video(path) for a video; for one picture, call predict."
            )

        def predict(frame: ImageSource | BoxwoodError) -> Detections:
            if isinstance(frame, BoxwoodError):
                raise frame
            return self.predict(frame, threshold, tile=tile)

        return ordered_map(predict, _own_copies(frames))

    def network_inputs(self, picture: Path) -> Iterator[Weights]:
        """What `predict` gives the network, for each view of a picture."""
        image, size, views = open_views(picture, self.description.preprocessing, self.description.tile)
        regions = self._regions(picture, None)
        return filter(None, (_inputs(image, size, view, regions) for view in views))

    def tile_size(self, tile: int | None) -> tuple[int, int] | None:
        """The width and height that a choice of `tile` stands for."""
        if tile is None:
            return self.description.tile
        if not isinstance(tile, Integral) or (tile != 0 and tile < SMALLEST_TILE):
            raise BoxwoodError(
                f"A tile cannot be {tile!r} pixels. Give a whole number from {SMALLEST_TILE}, or 0 for none."
            )
        return (tile, tile) if tile else None

    def _regions(self, source: ImageSource, proposals: ArrayLike | None) -> Floats | None:
        proposer = self.description.proposer
        if proposals is None:
            return proposer.propose(source) if proposer else None
        if not proposer:
            raise BoxwoodError(
                f"A model of the recipe {self.description.recipe} takes no proposals. Leave them out."
            )
        return checked_boxes(proposals, "The proposals")

    def _detect(
        self, image: Image.Image, size: tuple[int, int], view: View, regions: Floats | None
    ) -> Detections:
        inputs = _inputs(image, size, view, regions)
        if inputs is None:
            return Detections.empty(self.classes)
        boxes, scores, labels = self._network.run(DETECTIONS, inputs)
        return on_picture(boxes, scores, labels, self.classes, view, size)

    def __repr__(self) -> str:
        return f"Detector({str(self.path)!r}, classes={list(self.classes)}, threshold={self.threshold})"


def _own_copies(frames: Iterable[ImageSource]) -> Iterator[ImageSource | BoxwoodError]:
    """A camera may fill one array again and again, and a GIF's frames are all one PIL image."""
    try:
        for frame in frames:
            yield frame if isinstance(frame, str | PathLike) else open_image(frame)
    except BoxwoodError as error:  # raised here, it would take the frames still in work with it
        yield error


def _inputs(image: Image.Image, size: tuple[int, int], view: View, regions: Floats | None) -> Weights | None:
    """None where the network classifies regions, and the view holds none."""
    if regions is None:
        return {PIXELS: view.render(image, size)[None]}
    regions = view.to_canvas(regions).astype(np.float32)
    regions = regions[((regions[:, 2:] >= 0) & (regions[:, :2] <= view.canvas)).all(axis=1)]
    return {PIXELS: view.render(image, size)[None], PROPOSALS: regions} if len(regions) else None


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
