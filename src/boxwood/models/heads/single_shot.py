"""What single-shot heads share: one class output and one box output for each of A fixed anchors."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou

from boxwood.models.anchors import per_anchor
from boxwood.models.explanation import Explanation
from boxwood.models.heads.head import Features, Found, Head, Target
from boxwood.models.inheritance import ClassRows
from boxwood.models.matching import Matcher, matched_labels
from boxwood.models.suppression import best_candidates, suppress

# The user's threshold is the only floor under scores, so a count bounds the work of suppression.
MOST_CANDIDATES = 2000
# The logit of 0.01. Were every class to start at 0.5, the background's loss would swamp the first steps.
UNLIKELY = -math.log(99)


class Outputs(NamedTuple):
    """One map's anchors, and the head's answer for each."""

    anchors: Tensor  # (A, 4) in canvas pixels
    logits: Tensor  # (B, A, C)
    offsets: Tensor  # (B, A, 4)


class Lessons(NamedTuple):
    """What each anchor should answer."""

    labels: Tensor  # (B, A) from 0 to K - 1, BACKGROUND or IGNORED
    positive: Tensor  # (B, A) where the label is a class
    boxes: Tensor  # (P, 4) the object of each positive, in the order that the mask picks them


class SingleShotHead(Head):
    def __init__(self, matcher: Matcher, nms_iou: float, max_detections: int) -> None:
        super().__init__()
        self.matcher = matcher
        self.nms_iou = nms_iou
        self.max_detections = max_detections

    @abstractmethod
    def outputs(self, features: Features) -> list[Outputs]:
        """Run the head's layers. One entry a map, finest first."""

    def explain(self, features: Features, target: Target) -> Explanation:
        anchors = joined(self.outputs(features)).anchors
        return Explanation("anchors", anchors, self.matcher(box_iou(target.boxes, anchors)))

    def lessons(self, anchors: Tensor, targets: list[Target]) -> Lessons:
        labels, boxes = [], []
        for target in targets:
            matches = self.matcher(box_iou(target.boxes, anchors))
            labels.append(matched_labels(matches, target.labels))
            boxes.append(target.boxes[matches[matches >= 0]])
        stacked = torch.stack(labels)
        return Lessons(stacked, stacked >= 0, torch.cat(boxes))

    def suppressed(self, boxes: Tensor, scores: Tensor, size: tuple[int, int]) -> Found:
        """(A, 4) boxes and (A, K) scores, where 0 rules a pair out -> the detections."""
        candidates = best_candidates(boxes, scores, floor=0, limit=MOST_CANDIDATES)
        return suppress(candidates, size, iou=self.nms_iou, limit=self.max_detections)


class OutputConvs(nn.Module):
    """The two 3 × 3 convolutions that read a map: C class logits and 4 box values for each anchor."""

    def __init__(self, channels: int, anchors_per_cell: int, class_count: int, rows: ClassRows) -> None:
        super().__init__()
        self.logit_count = rows.before + class_count + rows.after
        self.classes = nn.Conv2d(channels, anchors_per_cell * self.logit_count, 3, padding=1)
        rows.mark(self.classes)
        self.boxes = nn.Conv2d(channels, anchors_per_cell * 4, 3, padding=1)

    def start_at(self, logits: Sequence[float]) -> None:
        """Begin near these C logits, and near no change to the anchor."""
        for layer, bias in (self.classes, logits), (self.boxes, [0.0]):
            nn.init.normal_(layer.weight, std=0.01)
            layer.bias = nn.Parameter(torch.tensor(bias).repeat(layer.out_channels // len(bias)))

    def forward(self, anchors: Tensor, class_map: Tensor, box_map: Tensor) -> Outputs:
        logits = per_anchor(self.classes(class_map), self.logit_count)
        return Outputs(anchors, logits.float(), per_anchor(self.boxes(box_map), 4).float())


class Halving(nn.Conv2d):
    """A 3 × 3 convolution of stride 2."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, stride=2, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        # On a map one cell wide, torch's bfloat16 CPU kernel leaves garbage in the weights' gradient.
        # A column of zeros, where the padding would be anyway, avoids that and changes no result.
        if self.training and input.shape[-1] == 1:
            input = functional.pad(input, (0, 1))
        return super().forward(input)


def joined(levels: Sequence[Outputs]) -> Outputs:
    anchors, logits, offsets = zip(*levels, strict=True)
    return Outputs(torch.cat(anchors), torch.cat(logits, dim=1), torch.cat(offsets, dim=1))


def only_best(scores: Tensor, count: int) -> Tensor:
    """Zero all but the `count` highest scores along the last axis."""
    padded = functional.pad(scores, (0, count))  # a traced graph cannot ask whether there are that many
    return scores * (scores >= padded.topk(count).values[..., -1:])
