"""The smallest single-shot detector, from Posit's "Concepts in object detection", after fast.ai (2018).

The picture is stretched to a square and cut into a 4 × 4 grid. Each cell is an anchor, and answers with one
class and one box. A box may move half a cell and change its size by half, so none is wider than 0.375 of
the picture; two objects that want the same cell cannot both have it.
"""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from boxwood.models.backbones import TimmBackbone
from boxwood.models.heads.grid import GridHead
from boxwood.models.losses import Focal
from boxwood.models.matching import Matcher
from boxwood.models.network import Network
from boxwood.models.recipes.recipe import Count, Fraction, Pixels, Positive
from boxwood.models.recipes.stepped import SteppedRecipe
from boxwood.views import FixedCanvas, Resizing

EPOCHS = 5

Zooms = Annotated[tuple[Positive, ...], Meta(min_length=1)]
Shapes = Annotated[tuple[tuple[Positive, Positive], ...], Meta(min_length=1)]


class SsdGrid(SteppedRecipe, frozen=True, kw_only=True):
    name: ClassVar[str] = "ssd-grid"

    # The network: the backbone's 7 × 7 map, three blocks, and one more that halves it to the grid.
    backbone: str = "resnet50.a1_in1k"
    size: Pixels = 224
    frozen: bool = True
    trained_from: Count = 32  # if not frozen, the stride of the first stage that learns
    width: Count = 256
    grids: Count = 1

    # One anchor a cell, equal to the cell. Each object claims its best, and others join above this overlap.
    zooms: Zooms = (1,)
    shapes: Shapes = ((1, 1),)
    positive_iou: Fraction = 0.4

    # Sigmoids for the classes and the background, and the absolute error of the corners.
    loss: Literal["cross-entropy", "focal"] = "cross-entropy"
    alpha: Fraction = 0.25
    gamma: Positive = 1
    box_weight: Positive = 100

    # Adam with its defaults, at one rate throughout.
    solver: Literal["sgd", "adam"] = "adam"
    batch: Count = 16
    learning_rate: Positive = 0.001
    weight_decay: Fraction = 0
    gradient_limit: Positive | None = None
    steps: Count | None = None  # None for five epochs
    drops: tuple[Fraction, ...] = ()
    views: Count | None = 1  # no augmentation; 2 adds the mirror image

    nms_iou: Fraction = 0.45
    max_detections: Count = 200

    def network(self, classes: Sequence[str]) -> Network:
        backbone = TimmBackbone(self.backbone, [32], trained_from=None if self.frozen else self.trained_from)
        head = GridHead(
            backbone.channels[0],
            len(classes),
            width=self.width,
            grid_count=self.grids,
            shapes=[(zoom * width, zoom * height) for zoom in self.zooms for width, height in self.shapes],
            matcher=Matcher(positive=self.positive_iou, inclusive=False, rescue="claim"),
            focal=Focal(self.alpha, self.gamma) if self.loss == "focal" else None,
            box_weight=self.box_weight,
            nms_iou=self.nms_iou,
            max_detections=self.max_detections,
        )
        return Network(backbone, head)

    def resizing(self) -> Resizing:
        return FixedCanvas(self.size, self.size)

    def default_steps(self, picture_count: int) -> int:
        return self.steps or EPOCHS * math.ceil(picture_count / self.batch)
