"""The head of `auto`: a small pyramid over frozen features, with a score and a box at every cell."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwood.models.aligned_matching import Level, match_aligned, paired_overlap
from boxwood.models.anchors import cell_centres
from boxwood.models.explanation import Explanation
from boxwood.models.heads.head import Features, Found, Head, Target
from boxwood.models.inheritance import ClassScores
from boxwood.models.paired_backbone import resized
from boxwood.models.suppression import best_candidates, suppress

STRIDES = (8, 16, 32)
FINE, WIDE = 64, 128  # channels at stride 8, and at the coarser strides
BOX_WEIGHT = 2.5
SCORE_FLOOR = 0.001


class DenseHead(Head):
    def __init__(self, channels: list[int], class_count: int, *, nms_iou: float, detections: int) -> None:
        """`channels` are those of a `PairedBackbone`."""
        super().__init__()
        self.nms_iou, self.detections = nms_iou, detections
        at4, at8, at16, meaning = channels
        self.from4 = _conv(at4, FINE, kernel=2, stride=2)
        self.from8 = _conv(at8, FINE, kernel=1)
        self.from16 = _conv(at16, WIDE, kernel=1)
        self.from_meaning = _conv(meaning, 2 * WIDE, kernel=1)
        self.narrow_meaning = _conv(2 * WIDE, WIDE, kernel=1)
        self.down8 = _conv(FINE, WIDE, kernel=2, stride=2)
        self.mix16 = _Residual(WIDE)
        self.down16 = _conv(WIDE, WIDE, stride=2)
        self.mix32 = nn.Sequential(_Residual(WIDE), _Residual(WIDE, dilation=2), _Residual(WIDE))
        self.up32 = _conv(WIDE, WIDE, kernel=1)
        self.refine16 = nn.Sequential(_Residual(WIDE), _Residual(WIDE))
        self.up16 = _conv(WIDE, FINE, kernel=1)
        self.refine8 = nn.Sequential(_Residual(FINE), _Residual(FINE))
        self.scores = nn.ModuleList(ClassScores(width, class_count) for width in (FINE, WIDE, WIDE))
        self.edges = nn.ModuleList(nn.Conv2d(width, 4, 1) for width in (FINE, WIDE, WIDE))
        for weights in self.edges.parameters():  # every box starts as a square, four cells wide
            nn.init.constant_(weights, 1.0 if weights.dim() == 1 else 0.0)

    def forward(self, maps: list[Tensor]) -> tuple[Tensor, Tensor, list[Level]]:
        """(B, A, K) logits and (B, A, 4) boxes, level after level."""
        at4, at8, at16, meaning = maps
        meaning = self.narrow_meaning(functional.silu(self.from_meaning(meaning)))
        fine = functional.silu(self.from4(at4) + self.from8(at8))
        middle = self.mix16(resized(meaning, *at16.shape[2:]) + self.from16(at16) + self.down8(fine))
        coarse = self.mix32(self.down16(middle))
        middle = self.refine16(middle + _doubled(self.up32(coarse)))
        fine = self.refine8(fine + _doubled(self.up16(middle)))

        logits, boxes, levels = [], [], []
        for each, stride, scores, edges in zip(
            (fine, middle, coarse), STRIDES, self.scores, self.edges, strict=True
        ):
            logits.append(_by_cell(scores(each)))
            reach = _by_cell(edges(each)).float()
            reach = reach * (1 + reach.abs())  # signed cells to each edge: fine when near, and able to go far
            centres = cell_centres(each)
            boxes.append(torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], dim=-1) * stride)
            levels.append(Level(stride, *each.shape[2:]))
        return torch.cat(logits, dim=1).float(), torch.cat(boxes, dim=1), levels

    def losses(self, features: Features, targets: list[Target]) -> dict[str, Tensor]:
        logits, boxes, levels = self(features.maps)
        positives = match_aligned(logits, boxes, levels, targets)
        wanted = torch.zeros_like(logits)
        wanted.flatten(0, 1)[positives.cells, positives.labels] = positives.quality
        _, overlap = paired_overlap(boxes.flatten(0, 1)[positives.cells], positives.boxes)
        total = positives.quality.sum().clamp(min=1)
        return {
            "class": functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum") / total / 2,
            "box": BOX_WEIGHT * ((1 - overlap) * positives.quality).sum() / total,
        }

    def detect(self, features: Features) -> Found:
        logits, boxes, _ = self(features.maps)
        limit = 5 * self.detections
        candidates = best_candidates(boxes[0], logits[0].sigmoid(), floor=SCORE_FLOOR, limit=limit)
        return suppress(candidates, features.size, iou=self.nms_iou, limit=self.detections)

    def explain(self, features: Features, target: Target) -> Explanation:
        logits, boxes, levels = self(features.maps)
        positives = match_aligned(logits, boxes, levels, [target])
        matches = positives.cells.new_full(boxes.shape[1:2], -1).index_put(
            (positives.cells,), positives.objects
        )
        centres = [
            (cell_centres(torch.empty(0, 0, rows, columns)), stride) for stride, rows, columns in levels
        ]
        cells = torch.cat([torch.cat([each - 0.5, each + 0.5], dim=1) * stride for each, stride in centres])
        return Explanation("cells", cells, matches)


class _Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.conv = _conv(width, width, dilation=dilation)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + functional.silu(self.conv(maps))


def _conv(inputs: int, outputs: int, *, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Module:
    padding = (kernel - 1) // 2 * dilation
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def _doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2.0)


def _by_cell(maps: Tensor) -> Tensor:
    """(B, C, H, W) -> (B, H * W, C)."""
    return maps.permute(0, 2, 3, 1).flatten(1, 2)
