"""Matching by what the head already does well (task-aligned, after TOOD, Feng et al. 2021).

Each object looks only at the cells around its centre, so the cost grows with the objects and not with
objects times cells. N objects in the batch, A cells on a canvas, C candidates an object, P positives.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from boxwood.models.heads.head import Target

REACH = 2  # cells on each side of the centre, at every level
CELLS_PER_OBJECT = 9
OVERLAP_POWER = 6
SCORE_POWER = 0.5


class Level(NamedTuple):
    stride: int
    rows: int
    columns: int


class Positives(NamedTuple):
    cells: Tensor  # (P,) indices into the batch's B * A cells
    objects: Tensor  # (P,) indices into the batch's N objects
    boxes: Tensor  # (P, 4) those objects' boxes
    labels: Tensor  # (P,)
    quality: Tensor  # (P,) the score to learn: the object's best overlap, less for its weaker cells
    share: Tensor  # (P,) as `quality`, but summing to 1 for each object


@torch.no_grad()
def match_aligned(
    logits: Tensor, boxes: Tensor, levels: Sequence[Level], targets: Sequence[Target]
) -> Positives:
    """`logits` of being an object are (B, A) and `boxes` (B, A, 4), level after level and row by row."""
    truth = torch.cat([target.boxes for target in targets])
    labels = torch.cat([target.labels for target in targets])
    canvases = torch.cat([torch.full_like(target.labels, index) for index, target in enumerate(targets)])
    cells, allowed = _cells_around(truth, levels)
    cells += canvases[:, None] * boxes.shape[1]

    overlap = paired_overlap(boxes.flatten(0, 1)[cells], truth[:, None])[0].clamp(min=1e-3)
    score = logits.flatten(0, 1)[cells].sigmoid().clamp(min=1e-6)
    fitness, best = (score**SCORE_POWER * overlap**OVERLAP_POWER * allowed).topk(CELLS_PER_OBJECT)
    cells, overlap = cells.gather(1, best), overlap.gather(1, best) * (fitness > 0)

    # A cell that two objects want goes to the one it overlaps more, and to the first of those that tie.
    order = overlap.flatten().argsort(descending=True, stable=True)
    rank = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=order.device))
    first = rank.new_full((boxes.shape[0] * boxes.shape[1],), len(order))
    first.scatter_reduce_(0, cells.flatten(), rank, "amin")
    won = (first[cells] == rank.view_as(cells)) & (fitness > 0)

    fitness, overlap = fitness * won, overlap * won
    quality = fitness / fitness.amax(dim=1, keepdim=True).clamp(min=1e-30) * overlap.amax(dim=1, keepdim=True)
    objects = won.nonzero()[:, 0]
    share = quality / quality.sum(dim=1, keepdim=True).clamp(min=1e-30)
    return Positives(cells[won], objects, truth[objects], labels[objects], quality[won], share[won])


def paired_overlap(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of each box with its opposite number: (..., 4), (..., 4) -> (...), (...)."""

    def area(start: Tensor, end: Tensor) -> Tensor:
        width, height = (end - start).clamp(min=0).unbind(-1)
        return width * height

    start, end, other_start, other_end = first[..., :2], first[..., 2:], second[..., :2], second[..., 2:]
    shared = area(start.maximum(other_start), end.minimum(other_end))
    union = area(start, end) + area(other_start, other_end) - shared + 1e-9
    hull = area(start.minimum(other_start), end.maximum(other_end)) + 1e-9
    return shared / union, shared / union - (hull - union) / hull


def _cells_around(truth: Tensor, levels: Sequence[Level]) -> tuple[Tensor, Tensor]:
    """(N, C) cells around each object's centre, and whether each may answer for it."""
    strides, rows, columns = truth.new_tensor(levels).t()[:, :, None].unbind(0)  # each (levels, 1)
    starts = (rows * columns).cumsum(0) - rows * columns
    steps = torch.arange(-REACH, REACH + 1, device=truth.device)

    def along(low: Tensor, high: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
        """(N, levels, steps) positions on one axis, and which of them lie in the object."""
        centre, half = (low + high)[:, None, None] / 2 / strides, (high - low)[:, None, None] / 2 / strides
        position = centre.floor() + steps
        # An object thinner than the finest cells still gets the two nearest.
        inside = (position + 0.5 - centre).abs() < half.maximum(strides[0] / strides)
        return position.clamp(min=0).minimum(count - 1), inside & (position >= 0) & (position < count)

    x, x_inside = along(truth[:, 0], truth[:, 2], columns)
    y, y_inside = along(truth[:, 1], truth[:, 3], rows)
    cells = (starts + y * columns)[..., :, None] + x[..., None, :]
    count = len(levels) * (2 * REACH + 1) ** 2
    allowed = y_inside[..., :, None] & x_inside[..., None, :]
    return cells.reshape(-1, count).long(), allowed.reshape(-1, count)
