"""Faster R-CNN's region proposal network: is there an object at each anchor, and where? A anchors."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou

from boxwood.models import team
from boxwood.models.anchors import per_anchor, scaled_anchors
from boxwood.models.coding import BoxCoder
from boxwood.models.heads.head import Found, Target
from boxwood.models.matching import IGNORED, Matcher
from boxwood.models.sampling import Sampler
from boxwood.models.suppression import best_candidates, clip_to_canvas, suppress

THINNEST_PROPOSAL = 1e-3  # pixels; what clipping leaves of a box that lay outside the canvas is dropped


@dataclass(frozen=True, kw_only=True)
class ProposalRules:
    scales: tuple[float, ...]  # the side of a square anchor, in canvas pixels
    ratios: tuple[float, ...]  # height over width
    inside_only: bool  # whether anchors that cross the canvas's edge are left out of the loss
    matcher: Matcher
    sampler: Sampler  # for each picture
    box_beta: float
    candidates: int  # the best anchors, which go into suppression
    nms_iou: float
    training_proposals: int
    testing_proposals: int


class ScoredAnchors(NamedTuple):
    anchors: Tensor  # (A, 4)
    objectness: Tensor  # (B, A, 1) logits
    offsets: Tensor  # (B, A, 4)
    size: tuple[int, int]  # the canvas's height and width


class ProposalNetwork(nn.Module):
    def __init__(self, channels: int, stride: int, rules: ProposalRules) -> None:
        super().__init__()
        self.rules = rules
        self.stride = stride
        shapes = len(rules.scales) * len(rules.ratios)
        self.window = nn.Conv2d(channels, channels, 3, padding=1)
        self.object_layer = nn.Conv2d(channels, shapes, 1)
        self.box_layer = nn.Conv2d(channels, shapes * 4, 1)
        for name, weight in self.named_parameters():
            nn.init.normal_(weight, std=0.01 if name.endswith("weight") else 0)
        self.coder = BoxCoder()

    def forward(self, shared: Tensor, size: tuple[int, int]) -> ScoredAnchors:
        hidden = self.window(shared).relu()
        objectness, offsets = per_anchor(self.object_layer(hidden), 1), per_anchor(self.box_layer(hidden), 4)
        return ScoredAnchors(self.anchors(shared), objectness.float(), offsets.float(), size)

    def anchors(self, shared: Tensor) -> Tensor:
        covered = shared.shape[2] * self.stride, shared.shape[3] * self.stride
        return scaled_anchors(shared, covered, self.rules.scales, self.rules.ratios)

    def match(self, anchors: Tensor, size: tuple[int, int], target: Target) -> Tensor:
        """(A,) each anchor's object, BACKGROUND or IGNORED."""
        overlaps = box_iou(target.boxes, anchors)
        if not self.rules.inside_only:
            return self.rules.matcher(overlaps)
        inside = (clip_to_canvas(anchors, size) == anchors).all(dim=1)
        return self.rules.matcher(overlaps * inside).where(inside, IGNORED)

    def losses(self, scored: ScoredAnchors, targets: list[Target]) -> dict[str, Tensor]:
        object_loss = box_loss = scored.anchors.new_zeros(())
        count = 0
        pictures = zip(scored.objectness, scored.offsets, targets, strict=True)
        for objectness, offsets, target in team.seeded_apart(pictures):
            matches = self.match(scored.anchors, scored.size, target)
            drawn = self.rules.sampler(matches)
            is_object = matches[drawn] >= 0
            positives = drawn[is_object]
            wanted = self.coder.encode(target.boxes[matches[positives]], scored.anchors[positives])
            object_loss = object_loss + functional.binary_cross_entropy_with_logits(
                objectness[drawn, 0], is_object.float(), reduction="sum"
            )
            box_loss = box_loss + functional.smooth_l1_loss(
                offsets[positives], wanted, beta=self.rules.box_beta, reduction="sum"
            )
            count += len(drawn)
        count = max(team.total(count), 1)
        return {"objectness": object_loss / count, "proposal box": box_loss / count}

    def propose(self, scored: ScoredAnchors, *, for_training: bool) -> list[Tensor]:
        """B times (R, 4). No gradient flows through them: the paper's approximate joint training."""
        limit = self.rules.training_proposals if for_training else self.rules.testing_proposals
        decoded = clip_to_canvas(self.coder.decode(scored.offsets.detach(), scored.anchors), scored.size)
        proposals = []
        for picture in range(len(decoded)):
            objectness = scored.objectness[picture].detach()
            best = best_candidates(decoded[picture], objectness, floor=-math.inf, limit=self.rules.candidates)
            solid = (best.boxes[:, 2:] - best.boxes[:, :2]).amin(dim=1) >= THINNEST_PROPOSAL
            best = Found(*(column[solid] for column in best))
            proposals.append(suppress(best, scored.size, iou=self.rules.nms_iou, limit=limit).boxes)
        return proposals
