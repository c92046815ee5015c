"""SSD's head: default boxes on six maps, a softmax over classes, and hard negative mining."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwood.models import team
from boxwood.models.anchors import canvas_sides, cell_centres, cell_sides, tile
from boxwood.models.coding import BoxCoder
from boxwood.models.heads.head import Features, Found, Target
from boxwood.models.heads.single_shot import Halving, OutputConvs, Outputs, SingleShotHead, joined, only_best
from boxwood.models.inheritance import ClassRows
from boxwood.models.losses import hardest_negatives
from boxwood.models.matching import Matcher

EXTRA_CHANNELS = (512, 256, 256, 256)  # conv8_2 to conv11_2
CANDIDATES_PER_CLASS = 400


class MultiBoxHead(SingleShotHead):
    """Reads the backbone's maps, and adds ever smaller ones of its own until there are six."""

    def __init__(
        self,
        channels: Sequence[int],
        class_count: int,
        *,
        shapes: Sequence[Sequence[tuple[float, float]]],  # each map's boxes, in fractions of the canvas
        steps: Sequence[float],  # between the first maps' cells; the later maps share out the canvas
        coder: BoxCoder,
        normalised: int,  # how many of the backbone's maps, finest first, are L2-normalised
        norm_scale: float,
        unpadded_tail: bool,  # the last maps shrink as 5, 3, 1, which suits one canvas only; else they halve
        matcher: Matcher,
        negatives_per_positive: float,
        nms_iou: float,
        max_detections: int,
    ) -> None:
        super().__init__(matcher, nms_iou, max_detections)
        self.shapes, self.steps, self.coder = shapes, steps, coder
        self.negatives_per_positive = negatives_per_positive
        # Each cell gets a learnt length: `norm_scale` for conv4_3's 512 channels, and in step for others.
        self.lengths = nn.ParameterList(
            torch.full((count, 1, 1), norm_scale * (count / 512) ** 0.5) for count in channels[:normalised]
        )
        widths = [*channels, *EXTRA_CHANNELS[len(channels) - 2 :]]
        self.extras = nn.ModuleList(
            _extra(widths[level - 1], widths[level], halves=level < len(steps) or not unpadded_tail)
            for level in range(len(channels), len(widths))
        )
        # The first logit is the background's.
        self.readers = nn.ModuleList(
            OutputConvs(width, len(boxes), class_count, ClassRows(before=1))
            for width, boxes in zip(widths, shapes, strict=True)
        )
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer.bias is not None:
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def outputs(self, features: Features) -> list[Outputs]:
        maps = list(features.maps)
        for level, length in enumerate(self.lengths):
            maps[level] = functional.normalize(maps[level].float()) * length
        for extra in self.extras:
            maps.append(extra(maps[-1]))
        canvas = canvas_sides(features.size, maps[0].device)
        levels = []
        for level, (each, read) in enumerate(zip(maps, self.readers, strict=True)):
            step = self.steps[level] if level < len(self.steps) else cell_sides(each, features.size)
            anchors = tile(cell_centres(each) * step, canvas.new_tensor(self.shapes[level]) * canvas / 2)
            levels.append(read(anchors, each, each))
        return levels

    def losses(self, features: Features, targets: list[Target]) -> dict[str, Tensor]:
        anchors, logits, offsets = joined(self.outputs(features))
        labels, positive, true_boxes = self.lessons(anchors, targets)
        class_losses = functional.cross_entropy(logits.flatten(0, 1), labels.flatten() + 1, reduction="none")
        class_losses = class_losses.view_as(labels)
        mined = hardest_negatives(class_losses, positive, self.negatives_per_positive)
        true_offsets = self.coder.encode(true_boxes, anchors.expand_as(offsets)[positive])
        count = max(1, team.total(len(true_boxes)))
        return {
            "class": class_losses[positive | mined].sum() / count,
            "box": functional.smooth_l1_loss(offsets[positive], true_offsets, reduction="sum") / count,
        }

    def detect(self, features: Features) -> Found:
        anchors, logits, offsets = joined(self.outputs(features))
        scores = only_best(logits[0].softmax(dim=1)[:, 1:].t(), CANDIDATES_PER_CLASS).t()
        return self.suppressed(self.coder.decode(offsets[0], anchors), scores, features.size)


def _extra(inputs: int, outputs: int, *, halves: bool) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs // 2, 1),
        nn.ReLU(),
        Halving(outputs // 2, outputs) if halves else nn.Conv2d(outputs // 2, outputs, 3),
        nn.ReLU(),
    )
