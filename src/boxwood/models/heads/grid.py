"""The head of `ssd-grid` and `ssd-multi`: anchors sized by their cell, and boxes that stay near them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwood.models import team
from boxwood.models.anchors import canvas_sides, cell_centres, cell_sides, tile
from boxwood.models.coding import decode_within_cell
from boxwood.models.heads.head import Features, Found, Target
from boxwood.models.heads.single_shot import UNLIKELY, Halving, OutputConvs, Outputs, SingleShotHead, joined
from boxwood.models.inheritance import ClassRows
from boxwood.models.losses import Focal, sigmoid_losses
from boxwood.models.matching import Matcher


class GridHead(SingleShotHead):
    """Three blocks on the backbone's map, then `grid_count` that each halve it and each give a grid."""

    def __init__(
        self,
        channels: int,
        class_count: int,
        *,
        width: int,
        grid_count: int,
        shapes: Sequence[tuple[float, float]],  # each anchor's width and height, in cells
        matcher: Matcher,
        focal: Focal | None,
        box_weight: float,
        nms_iou: float,
        max_detections: int,
    ) -> None:
        super().__init__(matcher, nms_iou, max_detections)
        self.class_count = class_count
        self.shapes = shapes
        self.focal = focal
        self.box_weight = box_weight
        self.trunk = nn.Sequential(
            *(_block(nn.Conv2d(inputs, width, 3, padding=1)) for inputs in (channels, width, width))
        )
        self.halvings = nn.ModuleList(_block(Halving(width, width)) for _ in range(grid_count))
        # The last logit is the background's.
        self.readers = nn.ModuleList(
            OutputConvs(width, len(shapes), class_count, ClassRows(after=1)) for _ in self.halvings
        )
        for reader in self.readers:
            # Boxes start as their anchors, well inside tanh's slope, and every anchor starts as background.
            assert isinstance(reader, OutputConvs)
            reader.start_at([UNLIKELY] * class_count + [-UNLIKELY])

    def outputs(self, features: Features) -> list[Outputs]:
        grid = self.trunk(features.maps[-1])
        levels = []
        for halve, read in zip(self.halvings, self.readers, strict=True):
            grid = halve(grid)
            cell = cell_sides(grid, features.size)
            levels.append(
                read(tile(cell_centres(grid) * cell, cell.new_tensor(self.shapes) * cell / 2), grid, grid)
            )
        return levels

    def losses(self, features: Features, targets: list[Target]) -> dict[str, Tensor]:
        levels = self.outputs(features)
        anchors, logits, _ = joined(levels)
        labels, positive, true_boxes = self.lessons(anchors, targets)
        class_losses = sigmoid_losses(logits, labels.where(positive, self.class_count), self.focal)
        boxes = self.decode(levels)
        errors = (boxes[positive] - true_boxes).abs() / canvas_sides(features.size, boxes.device).repeat(2)
        return {
            "class": class_losses.sum() / (self.class_count + 1),
            "box": self.box_weight * errors.sum() / team.total(boxes.numel()),
        }

    def detect(self, features: Features) -> Found:
        levels = self.outputs(features)
        return self.suppressed(
            self.decode(levels)[0], joined(levels).logits[0, :, :-1].sigmoid(), features.size
        )

    def decode(self, levels: list[Outputs]) -> Tensor:
        """(B, A, 4) boxes in canvas pixels."""
        boxes = []
        for anchors, _, offsets in levels:
            cell = (anchors[0, 2:] - anchors[0, :2]) / anchors.new_tensor(self.shapes[0])
            boxes.append(decode_within_cell(offsets, anchors, cell))
        return torch.cat(boxes, dim=1)


class _BatchNorm(nn.BatchNorm2d):
    """One picture on a 1 × 1 grid has no spread to normalise by, so it uses the running statistics."""

    def forward(self, input: Tensor) -> Tensor:
        if self.training and input[:, 0].numel() == 1:
            return functional.batch_norm(input, self.running_mean, self.running_var, self.weight, self.bias)
        return super().forward(input)


def _block(convolution: nn.Conv2d) -> nn.Module:
    return nn.Sequential(convolution, nn.ReLU(), _BatchNorm(convolution.out_channels))
