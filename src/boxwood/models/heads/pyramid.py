"""RetinaNet's head: a feature pyramid, two towers that all its levels share, and the focal loss."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.ops import FeaturePyramidNetwork

from boxwood.models import team
from boxwood.models.anchors import scaled_anchors
from boxwood.models.coding import BoxCoder
from boxwood.models.heads.head import Features, Found, Target
from boxwood.models.heads.single_shot import (
    UNLIKELY,
    Halving,
    OutputConvs,
    Outputs,
    SingleShotHead,
    joined,
    only_best,
)
from boxwood.models.inheritance import ClassRows
from boxwood.models.losses import Focal, sigmoid_losses
from boxwood.models.matching import IGNORED, Matcher

CODER = BoxCoder()
CANDIDATES_PER_LEVEL = 1000


class PyramidHead(SingleShotHead):
    """Builds P3 to P7 on the backbone's C3, C4 and C5."""

    def __init__(
        self,
        channels: Sequence[int],
        class_count: int,
        *,
        width: int,
        depth: int,
        scales: Sequence[Sequence[float]],  # each level's anchor sizes, in pixels
        ratios: Sequence[float],
        matcher: Matcher,
        focal: Focal | None,
        nms_iou: float,
        max_detections: int,
    ) -> None:
        super().__init__(matcher, nms_iou, max_detections)
        self.scales = scales
        self.ratios = ratios
        self.focal = focal
        self.pyramid = FeaturePyramidNetwork(list(channels), width)
        self.p6 = Halving(channels[-1], width)
        self.p7 = Halving(width, width)
        self.class_tower = _tower(width, depth)
        self.box_tower = _tower(width, depth)
        self.reader = OutputConvs(width, len(scales[0]) * len(ratios), class_count, ClassRows())
        self.reader.start_at([UNLIKELY] * class_count)

    def outputs(self, features: Features) -> list[Outputs]:
        pyramid = self.pyramid({str(level): each for level, each in enumerate(features.maps)})
        p6 = self.p6(features.maps[-1])
        maps = [*pyramid.values(), p6, self.p7(p6.relu())]
        return [
            self.reader(
                scaled_anchors(each, features.size, scales, self.ratios),
                self.class_tower(each),
                self.box_tower(each),
            )
            for each, scales in zip(maps, self.scales, strict=True)
        ]

    def losses(self, features: Features, targets: list[Target]) -> dict[str, Tensor]:
        anchors, logits, offsets = joined(self.outputs(features))
        labels, positive, true_boxes = self.lessons(anchors, targets)
        # Each picture's loss is divided by its own positives, and then the pictures are averaged.
        weights = (labels != IGNORED) / positive.sum(dim=1, keepdim=True).clamp(min=1)
        weights /= team.total(len(targets))
        errors = offsets[positive] - CODER.encode(true_boxes, anchors.expand_as(offsets)[positive])
        return {
            "class": (sigmoid_losses(logits, labels, self.focal) * weights).sum(),
            "box": (errors.abs().sum(dim=1) * weights[positive]).sum(),
        }

    def detect(self, features: Features) -> Found:
        levels = self.outputs(features)
        anchors, logits, offsets = joined(levels)
        scores = torch.cat(
            [only_best(each.logits.flatten().sigmoid(), CANDIDATES_PER_LEVEL) for each in levels]
        )
        return self.suppressed(CODER.decode(offsets[0], anchors), scores.view_as(logits[0]), features.size)


def _tower(width: int, depth: int) -> nn.Sequential:
    tower = nn.Sequential(
        *(layer for _ in range(depth) for layer in (nn.Conv2d(width, width, 3, padding=1), nn.ReLU()))
    )
    for name, weight in tower.named_parameters():
        nn.init.normal_(weight, std=0.01 if name.endswith("weight") else 0)
    return tower
