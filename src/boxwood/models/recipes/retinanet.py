"""RetinaNet (Lin et al. 2017, arXiv 1708.02002).

A feature pyramid gives every scale a map that is both fine and deep. Some 100,000 anchors are all trained
at once, with no sampling or mining: the focal loss keeps the easy background from outweighing the objects.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from boxwood.models.backbones import TimmBackbone
from boxwood.models.heads.pyramid import PyramidHead
from boxwood.models.losses import Focal
from boxwood.models.matching import Matcher
from boxwood.models.network import Network
from boxwood.models.recipes.recipe import Count, Fraction, Pixels, Positive
from boxwood.models.recipes.stepped import SteppedRecipe
from boxwood.views import Resizing, ShortSide

STRIDES = (8, 16, 32, 64, 128)  # P3 to P7


class RetinaNet(SteppedRecipe, frozen=True, kw_only=True):
    name: ClassVar[str] = "retinanet"

    # The network: a pyramid on C3 to C5, and two towers of `depth` convolutions.
    backbone: str = "resnet50.a1_in1k"
    size: Pixels = 800  # the short side
    long_side: Pixels | None = None  # at most; None for 1,333 to every 800 of `size`
    frozen: bool = False
    trained_from: Count = 8  # the stride of the first stage that learns
    width: Count = 256
    depth: Count = 4

    # Nine anchors a cell: three ratios at three sizes a third of an octave apart, from 32 pixels on P3.
    anchor_scale: Positive = 4  # the smallest anchor's side, in cells
    scales_per_octave: Count = 3
    ratios: Annotated[tuple[Positive, ...], Meta(min_length=1)] = (0.5, 1, 2)

    # Anchors between these overlaps are ignored.
    positive_iou: Fraction = 0.5
    background_iou: Fraction = 0.4

    loss: Literal["cross-entropy", "focal"] = "focal"
    alpha: Fraction = 0.25
    gamma: Positive = 2

    # The COCO schedule: 90,000 steps, with drops at 60,000 and 80,000. The only augmentation is a flip.
    batch: Count = 16
    learning_rate: Positive = 0.01
    weight_decay: Fraction = 0.0001
    steps: Count = 90_000
    drops: tuple[Fraction, ...] = (6 / 9, 8 / 9)
    warm_up: Fraction = 0.05
    views: Count | None = 2

    nms_iou: Fraction = 0.5
    max_detections: Count = 300

    def network(self, classes: Sequence[str]) -> Network:
        trained_from = None if self.frozen else self.trained_from
        backbone = TimmBackbone(self.backbone, STRIDES[:3], trained_from=trained_from)
        zooms = [2 ** (step / self.scales_per_octave) for step in range(self.scales_per_octave)]
        head = PyramidHead(
            backbone.channels,
            len(classes),
            width=self.width,
            depth=self.depth,
            scales=[[int(self.anchor_scale * stride * zoom) for zoom in zooms] for stride in STRIDES],
            ratios=self.ratios,
            matcher=Matcher(
                positive=self.positive_iou, background=(0, self.background_iou), rescue="promote"
            ),
            focal=Focal(self.alpha, self.gamma) if self.loss == "focal" else None,
            nms_iou=self.nms_iou,
            max_detections=self.max_detections,
        )
        return Network(backbone, head)

    def resizing(self) -> Resizing:
        return ShortSide(self.size, self.long_side or self.size * 1333 // 800, multiple=32)
