"""`auto`: frozen, cached features from two backbones, and a small dense head that starts trained."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from msgspec import Meta, structs
from torch.optim import Optimizer

from boxwood.data.dataset import Sample
from boxwood.models.augmentation import jittered, on_an_object, random_tint
from boxwood.models.heads.dense import DenseHead
from boxwood.models.muon import Muon
from boxwood.models.network import Network
from boxwood.models.paired_backbone import PairedBackbone
from boxwood.models.recipes.auto_sizes import Objects, Sizes, choices, expected_score, has_time_to_tune
from boxwood.models.recipes.recipe import Count, Fraction, Pixels, Positive, Recipe
from boxwood.views import FixedCanvas, View

MAX_STRETCH = 1.6
ZOOM = 1.35  # views zoom in or out by up to this
TILES_PER_WHOLE_VIEW = 7  # the whole picture teaches the objects that no tile holds
ADAPTER_RANK = 16


class Auto(Recipe, frozen=True, kw_only=True):
    name: ClassVar[str] = "auto"
    planned_settings: ClassVar[tuple[str, ...]] = (
        *("size", "meaning_size", "tile", "crop", "aspect", "detections", "tune_backbone"),
    )

    backbone: str = "vit_small_patch14_dinov2.lvd142m"
    detail_backbone: str = "mobilenetv3_large_100.ra_in1k"
    prefer: Literal["accuracy", "speed"] = "accuracy"
    # What is None here is planned from the data and the time.
    size: Pixels | None = None  # the side of a square with the canvas's area
    meaning_size: Pixels | None = None  # as `size`, for the reduced canvas that `backbone` sees
    tile: Annotated[int, Meta(ge=0)] | None = None  # as `size`, in the picture's pixels; 0 for none
    crop: Annotated[int, Meta(ge=0, multiple_of=32)] | None = None  # of the canvas, for a step; 0 for all
    aspect: Annotated[float, Meta(ge=1 / 8, le=8)] | None = None  # the canvas's width over its height
    detections: Count | None = None  # the most on one canvas
    tune_backbone: bool | None = None
    adapter_rank: Annotated[int, Meta(ge=0, le=384)] = 0  # a model that has once tuned keeps its adapters
    views: Count | None = None
    flips: bool = True
    batch: Count = 8
    learning_rate: Positive = 0.002
    class_rate_factor: Positive = 4  # new classes start from nothing, while the rest needs only adjusting
    backbone_rate_factor: Positive = 0.1
    weight_decay: Fraction = 0.05
    nms_iou: Fraction = 0.6

    def planned(
        self, samples: Sequence[Sample], affordable_flops: float | None, ready: Sequence[Self] = ()
    ) -> Self:
        work = math.inf if affordable_flops is None else affordable_flops / len(samples)
        objects = Objects.of(samples)
        aspect = float(np.median([sample.width / sample.height for sample in samples]).clip(0.13, 8))
        aspect = self.aspect or round(aspect, 2)
        # A few more pictures may move the median shape a little, which is not worth new features.
        cached = {
            Sizes(each.size, each.meaning_size, each.tile or 0): each.aspect
            for each in reversed(ready)
            if each.size and each.meaning_size and each.aspect and each.adapter_rank == self.adapter_rank
            if abs(math.log(each.aspect / aspect)) <= (0 if self.aspect else 0.15)
        }

        def score(sizes: Sizes) -> float:
            return expected_score(sizes, objects, work, cached=sizes in cached, quick=self.prefer == "speed")

        sizes = max(choices(objects, self.size, self.meaning_size, self.tile), key=score)
        tunes = self.tune_backbone
        if tunes is None:
            tunes = has_time_to_tune(sizes, work * len(samples), len(samples))
        return structs.replace(
            self,
            **sizes._asdict(),
            crop=self.crop if self.crop is not None else 0 if tunes else objects.crop(sizes.size, sizes.tile),
            aspect=cached.get(sizes, aspect),
            detections=self.detections or self._room_for(max(len(sample.truth) for sample in samples)),
            tune_backbone=tunes,
            adapter_rank=self.adapter_rank or ADAPTER_RANK * tunes,
        )

    def downloads(self) -> list[str]:
        return [self.backbone, self.detail_backbone]

    def network(self, classes: Sequence[str]) -> Network:
        assert self.meaning_size and self.detections, "plan the recipe first"
        backbone = PairedBackbone(
            self.backbone,
            self.detail_backbone,
            self._cells(self.meaning_size, 16),
            adapter_rank=self.adapter_rank,
            learns=bool(self.tune_backbone),
        )
        head = DenseHead(
            backbone.channels,
            len(classes),
            crop=self.crop or 0,
            nms_iou=self.nms_iou,
            detections=self.detections,
        )
        return Network(backbone, head)

    def starting_weights(self) -> Path | None:
        trained_on_these = self.downloads() == Auto().downloads()
        return Path(__file__).with_name("auto_head.safetensors") if trained_on_these else None

    def resizing(self) -> FixedCanvas:
        assert self.size, "plan the recipe first"
        columns, rows = self._cells(self.size, 32)
        return FixedCanvas(32 * columns, 32 * rows, MAX_STRETCH)

    def tile_size(self) -> tuple[int, int] | None:
        return self._cells(self.tile, 1) if self.tile else None

    def training_view(self, sample: Sample, index: int, random: np.random.Generator) -> View:
        size, tile = (sample.width, sample.height), self.tile_size()
        plain = self.resizing().view(*size)
        is_tiled = tile and (tile[0] < size[0] or tile[1] < size[1])
        if tile and is_tiled and random.integers(TILES_PER_WHOLE_VIEW + 1):
            window = on_an_object(self.resizing().view(*tile).window, size, sample.truth.boxes, ZOOM, random)
        else:
            window = jittered(plain.window, size, ZOOM, random) if index else plain.window
        return View(
            window,
            plain.canvas,
            mirrored=self.flips and index % 2 == 1,
            upside_down=self.flips and index % 6 in (3, 4),  # even on photographs: it hinders memorising
            tint=random_tint(random) if index > 1 else None,
        )

    def optimizer(self, network: Network) -> Optimizer:
        assert isinstance(network.head, DenseHead)
        inner, scores = network.head.inner_weights(), list(network.head.scores.parameters())
        other = [weights for weights in network.head.parameters() if weights not in {*inner, *scores}]
        backbone = [weights for weights in network.backbone.parameters() if weights.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": weights, "lr": factor * self.learning_rate}
            for weights, factor in (
                (other, 1),
                (scores, self.class_rate_factor),
                (backbone, self.backbone_rate_factor),
            )
            if weights
        ]
        return Muon(inner, groups, rate=self.learning_rate, decay=self.weight_decay)

    def rate_factor(self, progress: float) -> float:
        return float(np.interp(progress, [0, 0.04, 0.2, 1], [0.1, 1, 1, 0.01]))

    def _room_for(self, most_objects: int) -> int:
        return max(100 if self.prefer == "speed" else 300, 3 * most_objects)

    def _cells(self, size: int, stride: int) -> tuple[int, int]:
        """Columns and rows of cells, in the canvas's shape."""
        root = math.sqrt(self.aspect or 1)
        return max(2, round(size * root / stride)), max(2, round(size / root / stride))
