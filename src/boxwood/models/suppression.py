"""From a score for every box and class to a short list of detections."""

import torch
from torch import Tensor
from torchvision.ops import nms

from boxwood.models.heads.head import Found


def clip_to_canvas(boxes: Tensor, size: tuple[int, int]) -> Tensor:
    """(..., 4) boxes, and the canvas's height and width."""
    height, width = (boxes.new_ones(()) * side for side in size)
    return boxes.clamp(min=0).minimum(torch.stack([width, height, width, height]))


def best_places(scores: Tensor, *, floor: float, limit: int) -> Tensor:
    """Where the `limit` best of (A,) scores above `floor` are, best first."""
    places = (scores > floor).nonzero()[:, 0]
    return places[scores[places].argsort(descending=True)[:limit]]


def best_candidates(boxes: Tensor, scores: Tensor, *, floor: float, limit: int) -> Found:
    """The `limit` best pairs of box and class that score above `floor`.

    `scores` is (A, K). `boxes` is (A, 4), or (A, K, 4) where each class has its own box.
    """
    class_count = scores.shape[1]
    scores = scores.flatten()
    pairs = best_places(scores, floor=floor, limit=limit)
    rows = pairs if boxes.dim() == 3 else pairs // class_count
    return Found(boxes.reshape(-1, 4)[rows], scores[pairs], pairs % class_count)


def suppress(candidates: Found, size: tuple[int, int], *, iou: float, limit: int) -> Found:
    """Clip to the canvas, then non-maximum suppression for each class on its own."""
    kept = survivors(candidates, size, iou=iou)[:limit]
    return Found(
        clip_to_canvas(candidates.boxes[kept], size), candidates.scores[kept], candidates.labels[kept]
    )


def survivors(candidates: Found, size: tuple[int, int], *, iou: float) -> Tensor:
    """The rows that `suppress` keeps, best first."""
    boxes = clip_to_canvas(candidates.boxes, size)
    # Moving each class to its own stretch of the x axis lets one call serve them all.
    offsets = candidates.labels.float()[:, None] * (size[1] + 1) * boxes.new_tensor([1, 0, 1, 0])
    kept: Tensor = nms(boxes + offsets, candidates.scores, iou)
    return kept
