"""The head of `auto`: a score, a class and a box at every cell of a small pyramid, then a second look.

Whether a cell holds an object is asked apart from its class, so that a new class starts with that skill.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwood.models import team
from boxwood.models.aligned_matching import Level, match_aligned, paired_overlap
from boxwood.models.anchors import cell_centres
from boxwood.models.explanation import Explanation
from boxwood.models.heads.crops import Crops
from boxwood.models.heads.fusion import STRIDES, WIDTHS, Fusion
from boxwood.models.heads.head import Features, Found, Head, Target
from boxwood.models.heads.second_look import SecondLook
from boxwood.models.inheritance import ClassRows
from boxwood.models.matching import BACKGROUND
from boxwood.models.suppression import best_candidates, best_places, clip_to_canvas, suppress, survivors

SCORE_WEIGHT, BOX_WEIGHT = 0.5, 2.5
RAREST_CLASS_WEIGHT = 4
FLIPPED_WEIGHT = 0.3  # of a flipped view's classes, so that where flipping changes one, the true one wins
LOOKS_PER_CANVAS = 24  # in training
RUNNER_UP = 0.25  # of a box's other classes' shares: they count for AP, but an object should be counted once
ONE_OBJECT = 0.7  # two boxes that overlap more show one object, though their cells name it differently
OBJECTNESS_FLOOR, SCORE_FLOOR = 0.001, 0.01


class Guesses(NamedTuple):
    """For A cells, level after level."""

    objectness: Tensor  # (B, A) logits
    classes: Tensor  # (B, A, K) logits
    boxes: Tensor  # (B, A, 4)
    levels: list[Level]


class DenseHead(Head):
    seen: Tensor  # (K,) objects of each class, so far in this run

    def __init__(
        self, channels: list[int], class_count: int, *, crop: int, nms_iou: float, detections: int
    ) -> None:
        """`channels` are those of a `PairedBackbone`. It learns from squares of side `crop`, if not 0."""
        super().__init__()
        self.crop, self.nms_iou, self.detections = crop, nms_iou, detections
        self.fusion = Fusion(channels)
        # Nearly every cell is background, and every box starts as a square, four cells wide.
        self.objectness = _output_layers(1, spread=0.01, bias=-5)
        self.scores = _output_layers(class_count, spread=0.01, bias=0)
        self.edges = _output_layers(4, spread=0, bias=1)
        for layer in self.scores:
            ClassRows().mark(layer)
        self.second_look = SecondLook(channels[0], WIDTHS[0])
        self.register_buffer("seen", torch.ones(class_count), persistent=False)

    def inner_weights(self) -> list[Tensor]:
        """The matrices between hidden layers, as against output layers, biases and norms."""
        look = self.second_look
        layers = nn.ModuleList([self.fusion, look.fine, look.thin, look.hidden])
        return [weights for weights in layers.parameters() if weights.dim() > 1]

    def first_look(self, pyramid: list[Tensor]) -> Guesses:
        objectness, classes, boxes, levels = [], [], [], []
        for level, (maps, stride) in enumerate(zip(pyramid, STRIDES, strict=True)):
            objectness.append(_by_cell(self.objectness[level](maps))[..., 0].float())
            classes.append(_by_cell(self.scores[level](maps)))
            reach = _by_cell(self.edges[level](maps)).float()
            reach = reach * (1 + reach.abs())  # signed cells to each edge: fine when near, yet able to go far
            centres = cell_centres(maps)
            boxes.append(torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], dim=-1) * stride)
            levels.append(Level(stride, int(maps.shape[2]), int(maps.shape[3])))
        return Guesses(torch.cat(objectness, 1), torch.cat(classes, 1), torch.cat(boxes, 1), levels)

    def losses(self, features: Features, targets: list[Target]) -> dict[str, Tensor]:
        maps = self.fusion.aligned(features.maps)
        if self.crop:
            crops = Crops.drawn(targets, features.size, self.crop)
            maps = [crops.of_maps(*pair) for pair in zip(maps, (4, 8, 16, 16), strict=True)]
            targets = crops.of_targets(targets)
        pyramid = self.fusion(maps)
        objectness, classes, boxes, levels = self.first_look(pyramid)
        positives = match_aligned(objectness, boxes, levels, targets)
        class_weights = self._class_weights(targets)[positives.labels]

        objectness = objectness.flatten()
        wanted = torch.zeros_like(objectness).index_put((positives.cells,), positives.quality)
        weights = torch.ones_like(objectness).index_put((positives.cells,), class_weights)
        finding = functional.binary_cross_entropy_with_logits(objectness, wanted, weights, reduction="sum")

        weights = positives.share * class_weights  # a small object counts as much as a large
        weights = weights / team.total(weights.sum()).clamp(min=1)
        logits = classes.flatten(0, 1)[positives.cells].float()
        naming = functional.cross_entropy(logits, positives.labels, reduction="none")
        canvases = positives.cells // boxes.shape[1]
        naming = (
            naming * naming.new_tensor([FLIPPED_WEIGHT if each.flipped else 1 for each in targets])[canvases]
        )
        guesses = boxes.flatten(0, 1)[positives.cells]
        placing = 1 - paired_overlap(guesses, positives.boxes)[1]

        some = team.own_rows(torch.randperm, len(guesses)) < LOOKS_PER_CANVAS * team.total(len(targets))
        some = some.to(guesses.device)
        correcting, judging = self.second_look.losses(
            self.second_look.edge_map(maps[0], pyramid[0]),
            guesses[some].detach(),
            canvases[some],
            positives.boxes[some],
        )
        return {
            "object": SCORE_WEIGHT * finding / team.total(positives.quality.sum()).clamp(min=1),
            "class": SCORE_WEIGHT * (naming * weights).sum(),
            "box": BOX_WEIGHT * (placing * weights).sum(),
            "corrected box": BOX_WEIGHT * correcting,
            "fit": SCORE_WEIGHT * judging,
        }

    def detect(self, features: Features) -> Found:
        pyramid = self.fusion(self.fusion.aligned(features.maps))
        objectness, classes, boxes, _ = self.first_look(pyramid)
        objectness, size, most = objectness[0].sigmoid(), features.size, self.detections
        cells = best_places(objectness, floor=OBJECTNESS_FLOOR, limit=5 * most)
        shares = classes[0].float().softmax(dim=1)
        first = Found(boxes[0, cells], objectness[cells], shares.argmax(dim=1)[cells])
        cells = cells[survivors(first, size, iou=self.nms_iou)[:most]]
        nameless = Found(boxes[0, cells], objectness[cells], torch.zeros_like(cells))
        cells = cells[survivors(nameless, size, iou=max(ONE_OBJECT, self.nms_iou))]

        edges = self.second_look.edge_map(features.maps[0], pyramid[0])
        corrected, fit = self.second_look.twice(edges, clip_to_canvas(boxes[0, cells], size))
        shares = shares[cells]
        shares = torch.where(shares < shares.max(dim=1, keepdim=True).values, RUNNER_UP * shares, shares)
        # Both looks estimate the overlap, so the score is their geometric mean.
        scores = ((objectness[cells] * fit.sigmoid())[:, None] * shares).sqrt()
        second = best_candidates(corrected, scores, floor=SCORE_FLOOR, limit=5 * most)
        return suppress(second, size, iou=self.nms_iou, limit=most)

    def explain(self, features: Features, target: Target) -> Explanation:
        pyramid = self.fusion(self.fusion.aligned(features.maps))
        objectness, _, boxes, levels = self.first_look(pyramid)
        positives = match_aligned(objectness, boxes, levels, [target])
        centres = [(cell_centres(maps), stride) for maps, stride in zip(pyramid, STRIDES, strict=True)]
        cells = torch.cat([torch.cat([each - 0.5, each + 0.5], dim=1) * stride for each, stride in centres])
        matches = torch.full((len(cells),), BACKGROUND).index_put((positives.cells,), positives.objects)
        return Explanation("cells", cells, matches)

    def _class_weights(self, targets: list[Target]) -> Tensor:
        """(K,) more for rare classes, since AP counts every class alike. The average object has 1."""
        labels = torch.cat([target.labels for target in targets])
        self.seen += team.total(labels.bincount(minlength=len(self.seen)))
        weights = self.seen.rsqrt() * self.seen.sum() / self.seen.sqrt().sum()
        return weights.clamp(max=RAREST_CLASS_WEIGHT)


def _output_layers(outputs: int, *, spread: float, bias: float) -> nn.ModuleList:
    layers = [nn.Conv2d(width, outputs, 1) for width in WIDTHS]
    for layer in layers:
        nn.init.normal_(layer.weight, std=spread)
        layer.bias = nn.Parameter(torch.full((outputs,), float(bias)))
    return nn.ModuleList(layers)


def _by_cell(maps: Tensor) -> Tensor:
    """(B, C, H, W) -> (B, H * W, C)."""
    return maps.permute(0, 2, 3, 1).flatten(1, 2)
