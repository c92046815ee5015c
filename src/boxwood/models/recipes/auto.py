"""`auto`: frozen, cached features from two backbones, and a small dense head that starts trained."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from msgspec import Meta, structs
from torch.optim import Optimizer

from boxwood.boxes import area
from boxwood.data.dataset import Sample
from boxwood.models.heads.dense import DenseHead
from boxwood.models.muon import Muon
from boxwood.models.network import Network
from boxwood.models.paired_backbone import PairedBackbone
from boxwood.models.recipes.recipe import Count, Fraction, Pixels, Positive, Recipe
from boxwood.views import FixedCanvas, View

# Coarse steps, so that a second run finds the first one's features.
SIZES = (224, 256, 288, 320, 384, 448, 512, 640, 768, 896, 1024)
MEANING_SIZES = (160, 192, 224, 256, 288, 320, 384, 448, 512, 640)
SMALL_OBJECT_PIXELS = 28  # the canvas is chosen to make the smaller objects this large
MAX_STRETCH = 1.6
ZOOM = 1.3  # views zoom in or out by up to this


class Auto(Recipe, frozen=True, kw_only=True):
    name: ClassVar[str] = "auto"
    planned_settings: ClassVar[tuple[str, ...]] = ("size", "meaning_size", "aspect", "detections")

    backbone: str = "vit_small_patch14_dinov2.lvd142m"
    detail_backbone: str = "mobilenetv3_large_100.ra_in1k"
    prefer: Literal["accuracy", "speed"] = "accuracy"
    # What is None here is planned from the data and the time.
    size: Pixels | None = None  # the side of a square with the canvas's area
    meaning_size: Pixels | None = None  # as `size`, for the reduced canvas that `backbone` sees
    aspect: Annotated[float, Meta(ge=1 / 8, le=8)] | None = None  # the canvas's width over its height
    detections: Count | None = None  # the most on one picture
    views: Count | None = 32
    batch: Count = 8
    learning_rate: Positive = 0.002
    class_rate_factor: Positive = 4  # new classes start from nothing, while the rest needs only adjusting
    weight_decay: Fraction = 0.05
    nms_iou: Fraction = 0.6

    def planned(
        self, samples: Sequence[Sample], affordable_flops: float | None, ready: Sequence[Self] = ()
    ) -> Self:
        per_picture = math.inf if affordable_flops is None else affordable_flops / len(samples)
        wanted = _size_for_objects(samples)
        # Five epochs of the head, and one view of each picture in under a third of the time.
        sizes = [size for size in SIZES if size <= wanted and 5 * _head_flops(size) <= 0.6 * per_picture]
        size = self.size or max(sizes, default=SIZES[0])
        meaning_sizes = [
            side for side in MEANING_SIZES if side <= size and _meaning_flops(side) <= 0.3 * per_picture
        ]
        aspect = float(np.median([sample.width / sample.height for sample in samples]).clip(1 / 8, 8))
        return structs.replace(
            self,
            size=size,
            meaning_size=self.meaning_size or max(meaning_sizes, default=min(size, MEANING_SIZES[0])),
            aspect=self.aspect or round(aspect, 2),
            detections=self.detections or max(300, 3 * max(len(sample.truth) for sample in samples)),
        )

    def downloads(self) -> list[str]:
        return [self.backbone, self.detail_backbone]

    def network(self, classes: Sequence[str]) -> Network:
        assert self.meaning_size and self.detections, "plan the recipe first"
        backbone = PairedBackbone(self.backbone, self.detail_backbone, self._cells(self.meaning_size, 16))
        head = DenseHead(backbone.channels, len(classes), nms_iou=self.nms_iou, detections=self.detections)
        return Network(backbone, head)

    def starting_weights(self) -> Path | None:
        trained_on_these = self.downloads() == Auto().downloads()
        return Path(__file__).with_name("auto_head.safetensors") if trained_on_these else None

    def resizing(self) -> FixedCanvas:
        assert self.size, "plan the recipe first"
        columns, rows = self._cells(self.size, 32)
        return FixedCanvas(32 * columns, 32 * rows, MAX_STRETCH)

    def training_view(self, sample: Sample, index: int, random: np.random.Generator) -> View:
        plain = self.resizing().view(sample.width, sample.height)
        if index == 0:
            return plain
        zoom = ZOOM ** (random.uniform(-1, 1) + random.uniform(-0.3, 0.3, 2))
        sides = np.array(plain.window[2:]) / zoom
        slack = np.array([sample.width, sample.height]) - sides
        left, top = (slack * random.uniform(0, 1, 2) + sides * random.uniform(-0.03, 0.03, 2)).tolist()
        window = (left, top, left + float(sides[0]), top + float(sides[1]))
        return View(window, plain.canvas, mirrored=index % 2 == 1)

    def optimizer(self, network: Network) -> Optimizer:
        assert isinstance(network.head, DenseHead)
        inner = network.head.inner_weights()
        scores = list(network.head.scores.parameters())
        other = [weights for weights in network.trainable() if weights not in {*inner, *scores}]
        class_rate = self.learning_rate * self.class_rate_factor
        groups: list[dict[str, Any]] = [{"params": other}, {"params": scores, "lr": class_rate}]
        return Muon(inner, groups, rate=self.learning_rate, decay=self.weight_decay)

    def rate_factor(self, progress: float) -> float:
        return float(np.interp(progress, [0, 0.04, 0.2, 1], [0.1, 1, 1, 0.01]))

    def _cells(self, size: int, stride: int) -> tuple[int, int]:
        """Columns and rows of cells, in the canvas's shape."""
        root = math.sqrt(self.aspect or 1)
        return max(2, round(size * root / stride)), max(2, round(size / root / stride))


def _size_for_objects(samples: Sequence[Sample]) -> float:
    """The size at which the smaller objects can be seen. Each class counts alike, as it does in AP."""
    sides = np.concatenate([np.sqrt(area(each.truth.boxes) / (each.width * each.height)) for each in samples])
    labels = np.concatenate([sample.truth.labels for sample in samples])
    if len(labels) == 0:
        return SIZES[1]
    small = np.quantile(sides, 0.2, weights=1 / np.bincount(labels)[labels], method="inverted_cdf")
    own_size = np.median([math.sqrt(sample.width * sample.height) for sample in samples])
    return float(max(SIZES[1], min(SMALL_OBJECT_PIXELS / max(small, 1e-6), 1.5 * own_size)))


def _head_flops(size: int) -> float:
    """One picture's training step, in the time of that many operations at the processor's full rate."""
    return 5e4 * size**2


def _meaning_flops(size: int) -> float:
    tokens = (size / 16) ** 2
    return 4.6e7 * tokens + 3e4 * tokens**2  # the linear layers, and attention
