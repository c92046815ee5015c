"""SSD (Liu et al. 2015, arXiv 1512.02325).

Six maps, from 38 × 38 down to 1 × 1, each look for objects of one size through 8,732 default boxes in all.
Training sees every positive and only the hardest negatives, on random crops and zoomed-out views.
"""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta
from timm.models.vgg import VGG
from torch import Tensor, nn

from boxwood.data.dataset import Sample
from boxwood.models.augmentation import Window, cropped, zoomed_out
from boxwood.models.backbones import TimmBackbone
from boxwood.models.coding import BoxCoder
from boxwood.models.heads.multibox import MultiBoxHead
from boxwood.models.matching import Matcher
from boxwood.models.network import Network
from boxwood.models.pretrained import create_pretrained
from boxwood.models.recipes.recipe import Count, Fraction, Pixels, Positive
from boxwood.models.recipes.stepped import SteppedRecipe
from boxwood.views import FixedCanvas, Resizing, View

PUBLISHED_SIZE = 300


class Ssd300(SteppedRecipe, frozen=True, kw_only=True):
    name: ClassVar[str] = "ssd300"

    # The network. Any backbone but a VGG gives the first three maps itself.
    backbone: str = "vgg16.tv_in1k"
    size: Pixels = PUBLISHED_SIZE
    frozen: bool = False
    norm_scale: Positive = 20  # conv4_3's cells start at this length
    trained_from: Count = 2  # the stride of the first stage that learns: conv2_1

    # Default boxes, in pixels of a 300-pixel canvas. Map k has a square of size k, one between sizes k and
    # k + 1, and a wide and a tall box for each of its ratios.
    box_sizes: Annotated[tuple[Positive, ...], Meta(min_length=7, max_length=7)] = (
        30,
        60,
        111,
        162,
        213,
        264,
        315,
    )
    ratios: Annotated[tuple[tuple[Positive, ...], ...], Meta(min_length=6, max_length=6)] = (
        (2,), (2, 3), (2, 3), (2, 3), (2,), (2,),
    )  # fmt: skip

    cell_steps: tuple[Positive, Positive, Positive, Positive] = (8, 16, 32, 64)  # then 100 and 300
    offset_weights: tuple[Positive, Positive, Positive, Positive] = (10, 10, 5, 5)

    # Each object claims its best box, and others join from this overlap.
    positive_iou: Fraction = 0.5
    negatives_per_positive: Positive = 3

    # Augmentation: zoom out, crop, and flip half the time.
    zoom_out: Annotated[float, Meta(ge=1)] = 4
    crop: bool = True
    views: Count | None = 8

    # The VOC2007 schedule: 40,000 steps, then 10,000 at a tenth of the rate and 10,000 at a hundredth.
    batch: Count = 32
    learning_rate: Positive = 0.001
    steps: Count = 60_000
    drops: tuple[Fraction, ...] = (4 / 6, 5 / 6)

    nms_iou: Fraction = 0.45
    max_detections: Count = 200

    def network(self, classes: Sequence[str]) -> Network:
        pretrained = create_pretrained(self.backbone)
        trained_from = None if self.frozen else self.trained_from
        backbone = (
            DilatedVgg(self.backbone, pretrained, trained_from)
            if isinstance(pretrained, VGG)
            else TimmBackbone(self.backbone, [8, 16, 32], trained_from=trained_from, pretrained=pretrained)
        )
        head = MultiBoxHead(
            backbone.channels,
            len(classes),
            shapes=[self._default_boxes(level) for level in range(len(self.ratios))],
            # In VGG only conv4_3 is out of scale with the rest. In another network, any map may be.
            normalised=1 if isinstance(backbone, DilatedVgg) else len(backbone.channels),
            steps=self.cell_steps,
            coder=BoxCoder(self.offset_weights),
            norm_scale=self.norm_scale,
            unpadded_tail=self.size == PUBLISHED_SIZE,
            matcher=Matcher(positive=self.positive_iou, rescue="claim"),
            negatives_per_positive=self.negatives_per_positive,
            nms_iou=self.nms_iou,
            max_detections=self.max_detections,
        )
        return Network(backbone, head)

    def resizing(self) -> Resizing:
        return FixedCanvas(self.size, self.size)

    def training_view(self, sample: Sample, index: int, random: np.random.Generator) -> View:
        window: Window = (0, 0, sample.width, sample.height)
        if index == 0:  # where few views are cached, one must look like what prediction sees
            return View(window, (self.size, self.size))
        window = zoomed_out(window, self.zoom_out, random)
        if self.crop:
            window = cropped(window, sample.truth.boxes, random)
        return View(window, (self.size, self.size), mirrored=bool(random.random() < 0.5))

    def _default_boxes(self, level: int) -> list[tuple[float, float]]:
        """Widths and heights as fractions of the canvas, which none exceeds."""
        side, next_side = (each / PUBLISHED_SIZE for each in self.box_sizes[level : level + 2])
        between = math.sqrt(side * next_side)
        shapes = [(side, side), (between, between)]
        for ratio in self.ratios[level]:
            long, short = side * math.sqrt(ratio), side / math.sqrt(ratio)
            shapes += [(long, short), (short, long)]
        return [(min(width, 1), min(height, 1)) for width, height in shapes]


class DilatedVgg(TimmBackbone):
    """Gives conv4_3 and fc7. The classifier's fc6 and fc7 become convolutions, with some of their weights."""

    def __init__(self, name: str, vgg: VGG, trained_from: int | None) -> None:
        fc6, fc7 = vgg.pre_logits.fc1.state_dict(), vgg.pre_logits.fc2.state_dict()
        super().__init__(name, [8, 16], trained_from=trained_from, pretrained=vgg)
        for layer in vgg.features:
            if isinstance(layer, nn.MaxPool2d):
                layer.ceil_mode = True  # 75 cells become 38
        # A quarter of the units, and 3 × 3 of fc6's 7 × 7 taps. Without pool5's stride they are 6 apart.
        conv6, conv7 = nn.Conv2d(512, 1024, 3, padding=6, dilation=6), nn.Conv2d(1024, 1024, 1)
        conv6.load_state_dict({"weight": fc6["weight"][::4, :, ::3, ::3], "bias": fc6["bias"][::4]})
        conv7.load_state_dict({"weight": fc7["weight"][::4, ::4], "bias": fc7["bias"][::4]})
        self.top = nn.Sequential(nn.MaxPool2d(3, stride=1, padding=1), conv6, nn.ReLU(), conv7, nn.ReLU())
        self.top.requires_grad_(trained_from is not None)
        self.channels[-1] = conv7.out_channels

    def forward(self, pixels: Tensor) -> list[Tensor]:
        conv4_3, conv5_3 = super().forward(pixels)
        return [conv4_3, self.top(conv5_3)]
