"""The head of `auto`: a score and a box at every cell of a small pyramid, then a second look at the best."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwood.models.aligned_matching import Level, cells_around, match_aligned, paired_overlap
from boxwood.models.anchors import cell_centres
from boxwood.models.explanation import Explanation
from boxwood.models.heads.fusion import STRIDES, WIDTHS, Fusion
from boxwood.models.heads.head import Features, Found, Head, Target
from boxwood.models.heads.second_look import SecondLook
from boxwood.models.inheritance import ClassRows
from boxwood.models.matching import BACKGROUND
from boxwood.models.suppression import best_candidates, suppress

CLASS_WEIGHT, BOX_WEIGHT = 0.5, 2.5
RAREST_CLASS_WEIGHT = 4
LOOKS_PER_CANVAS = 24  # in training
VOTER_OVERLAP = 0.6
SCORE_FLOOR = 0.001


class DenseHead(Head):
    seen: Tensor  # (K,) objects of each class, so far in this run

    def __init__(self, channels: list[int], class_count: int, *, nms_iou: float, detections: int) -> None:
        """`channels` are those of a `PairedBackbone`."""
        super().__init__()
        self.nms_iou, self.detections = nms_iou, detections
        self.fusion = Fusion(channels)
        self.scores = nn.ModuleList(_class_scores(width, class_count) for width in WIDTHS)
        self.edges = nn.ModuleList(nn.Conv2d(width, 4, 1) for width in WIDTHS)
        for weights in self.edges.parameters():  # every box starts as a square, four cells wide
            nn.init.constant_(weights, 1.0 if weights.dim() == 1 else 0.0)
        self.second_look = SecondLook(WIDTHS[0], STRIDES[0])
        self.register_buffer("seen", torch.ones(class_count), persistent=False)

    def inner_weights(self) -> list[Tensor]:
        """The matrices between hidden layers, as against output layers, biases and norms."""
        layers = nn.ModuleList([self.fusion, self.second_look.thin, self.second_look.hidden])
        return [weights for weights in layers.parameters() if weights.dim() > 1]

    def first_look(self, pyramid: list[Tensor]) -> tuple[Tensor, Tensor, list[Level]]:
        """(B, A, K) logits and (B, A, 4) boxes, level after level."""
        logits, boxes, levels = [], [], []
        for maps, stride, scores, edges in zip(pyramid, STRIDES, self.scores, self.edges, strict=True):
            logits.append(_by_cell(scores(maps)))
            reach = _by_cell(edges(maps)).float()
            reach = reach * (1 + reach.abs())  # signed cells to each edge: fine when near, yet able to go far
            centres = cell_centres(maps)
            boxes.append(torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], dim=-1) * stride)
            levels.append(Level(stride, int(maps.shape[2]), int(maps.shape[3])))
        return torch.cat(logits, dim=1).float(), torch.cat(boxes, dim=1), levels

    def losses(self, features: Features, targets: list[Target]) -> dict[str, Tensor]:
        pyramid = self.fusion(features.maps)
        logits, boxes, levels = self.first_look(pyramid)
        positives = match_aligned(logits, boxes, levels, targets)
        class_weights = self._class_weights(targets)

        wanted = torch.zeros_like(logits)
        wanted.flatten(0, 1)[positives.cells, positives.labels] = positives.quality
        class_loss = functional.binary_cross_entropy_with_logits(
            logits, wanted, class_weights, reduction="sum"
        )

        guesses = boxes.flatten(0, 1)[positives.cells]
        weights = (
            positives.share * class_weights[positives.labels]
        )  # a small object counts as much as a large
        box_loss = ((1 - paired_overlap(guesses, positives.boxes)[1]) * weights).sum()

        some = torch.randperm(len(guesses))[: LOOKS_PER_CANVAS * len(targets)]
        canvases = positives.cells[some] // boxes.shape[1]
        correcting, judging = self.second_look.losses(
            pyramid[0], guesses[some].detach(), canvases, positives.boxes[some]
        )
        return {
            "class": CLASS_WEIGHT * class_loss / positives.quality.sum().clamp(min=1),
            "box": BOX_WEIGHT * box_loss / weights.sum().clamp(min=1),
            "corrected box": BOX_WEIGHT * correcting,
            "fit": CLASS_WEIGHT * judging,
        }

    def detect(self, features: Features) -> Found:
        pyramid = self.fusion(features.maps)
        logits, boxes, levels = self.first_look(pyramid)
        scores = logits[0].sigmoid()
        candidates = best_candidates(boxes[0], scores, floor=SCORE_FLOOR, limit=5 * self.detections)
        first = suppress(candidates, features.size, iou=self.nms_iou, limit=self.detections)
        voted = _voted(first, boxes[0], scores, levels)
        corrected, fit = self.second_look(pyramid[0], voted, torch.zeros_like(first.labels))
        second = Found(corrected, first.scores * fit.sigmoid().sqrt(), first.labels)
        return suppress(second, features.size, iou=self.nms_iou, limit=self.detections)

    def explain(self, features: Features, target: Target) -> Explanation:
        pyramid = self.fusion(features.maps)
        positives = match_aligned(*self.first_look(pyramid), [target])
        centres = [(cell_centres(maps), stride) for maps, stride in zip(pyramid, STRIDES, strict=True)]
        cells = torch.cat([torch.cat([each - 0.5, each + 0.5], dim=1) * stride for each, stride in centres])
        matches = torch.full((len(cells),), BACKGROUND).index_put((positives.cells,), positives.objects)
        return Explanation("cells", cells, matches)

    def _class_weights(self, targets: list[Target]) -> Tensor:
        """(K,) more for rare classes, since AP counts every class alike. The average object has 1."""
        self.seen += torch.cat([target.labels for target in targets]).bincount(minlength=len(self.seen))
        weights = self.seen.rsqrt() * self.seen.sum() / self.seen.sqrt().sum()
        return weights.clamp(max=RAREST_CLASS_WEIGHT)


def _class_scores(channels: int, class_count: int) -> nn.Module:
    layer = nn.Conv2d(channels, class_count, 1)
    nn.init.normal_(layer.weight, std=0.01)
    layer.bias = nn.Parameter(torch.full((class_count,), -6.0))  # nearly every cell is background
    ClassRows().mark(layer)
    return layer


def _voted(found: Found, boxes: Tensor, scores: Tensor, levels: list[Level]) -> Tensor:
    """(D, 4) each box averaged with those of the cells around it that agree, whose errors partly cancel."""
    cells, _ = cells_around(found.boxes, levels)
    overlap, _ = paired_overlap(boxes[cells], found.boxes[:, None])
    weights = scores.reshape(-1)[cells * scores.shape[1] + found.labels[:, None]]
    weights = (weights * overlap**2 * (overlap > VOTER_OVERLAP))[..., None]
    return ((boxes[cells] * weights).sum(dim=1) + 1e-6 * found.boxes) / (weights.sum(dim=1) + 1e-6)


def _by_cell(maps: Tensor) -> Tensor:
    """(B, C, H, W) -> (B, H * W, C)."""
    return maps.permute(0, 2, 3, 1).flatten(1, 2)
