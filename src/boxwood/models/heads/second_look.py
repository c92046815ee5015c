"""A second look at each box, as in Fast R-CNN: read the features along its edges, then correct and judge it.

A cell near an object's centre guesses at edges that it hardly sees. R boxes, S samples a side.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwood.models.aligned_matching import paired_overlap

# Where a box is sampled, as fractions of each side: closely around both edges, and once in the middle.
SAMPLES = (-0.18, -0.06, 0.06, 0.18, 0.5, 0.82, 0.94, 1.06, 1.18)
THIN, HIDDEN = 24, 192
STEP = 0.1  # of a side, for an output of 1
JITTER = 0.04  # of a side: keeps the task hard as the first look improves


class SecondLook(nn.Module):
    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.thin = nn.Sequential(nn.Conv2d(channels, THIN, 1, bias=False), nn.BatchNorm2d(THIN))
        self.hidden = nn.Sequential(
            nn.Linear(THIN * len(SAMPLES) ** 2, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, HIDDEN), nn.SiLU()
        )
        self.verdict = nn.Linear(HIDDEN, 5)
        for weights in self.verdict.parameters():
            nn.init.zeros_(weights)

    def forward(self, maps: Tensor, boxes: Tensor, canvases: Tensor) -> tuple[Tensor, Tensor]:
        """(B, C, H, W), (R, 4) boxes and (R,) their canvases -> better boxes, and (R,) logits of fit."""
        sides = (boxes[:, 2:] - boxes[:, :2]).clamp(min=self.stride / 2)
        points = boxes[:, :2, None] + sides[:, :, None] * boxes.new_tensor(SAMPLES)
        verdict = self.verdict(
            self.hidden(sample_grids(self.thin(maps), points / self.stride, canvases))
        ).float()
        return boxes + verdict[:, :4] * STEP * sides.repeat(1, 2), verdict[:, 4]

    def losses(self, maps: Tensor, boxes: Tensor, canvases: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
        """Of the corrected boxes, and of the judgements."""
        boxes = boxes + torch.randn_like(boxes) * JITTER * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
        corrected, fit = self(maps, boxes, canvases)
        overlap, generalised = paired_overlap(corrected, truth)
        weights, _ = paired_overlap(boxes, truth)  # a box far off shows too little of its object
        thresholds_passed = (2 * overlap.detach() - 1).clamp(min=0)  # the share of AP's IoUs, from 0.5 to 1
        judging = functional.binary_cross_entropy_with_logits(fit, thresholds_passed, reduction="sum")
        return ((1 - generalised) * weights).sum() / weights.sum().clamp(min=1), judging / max(len(fit), 1)


def sample_grids(maps: Tensor, points: Tensor, canvases: Tensor) -> Tensor:
    """Bilinear samples, zero outside the map. (R, 2, S) x and y in cells -> (R, S * S * C).

    `grid_sample` would need every canvas to have as many boxes as the most crowded.
    """
    _, channels, rows, columns = map(int, maps.shape)
    before = (points - 0.5).floor()
    fraction = points - 0.5 - before
    cells, weights = torch.stack([before, before + 1], dim=-1), torch.stack([1 - fraction, fraction], dim=-1)
    inside = cells.clamp(min=0).minimum(points.new_tensor([columns - 1, rows - 1])[:, None, None])
    (x, y), (x_weights, y_weights) = (
        inside.long().unbind(1),
        (weights * (inside == cells)).unbind(1),
    )  # (R, S, 2)

    starts = (canvases[:, None, None] * rows + y) * columns
    corners = starts[:, :, None, :, None] + x[:, None, :, None, :]  # (R, S, S, 2, 2)
    weights = y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]
    values = maps.permute(0, 2, 3, 1).reshape(-1, channels).float().index_select(0, corners.reshape(-1))
    sampled = (values.reshape(-1, 4, channels) * weights.reshape(-1, 4, 1)).sum(dim=1)
    return sampled.reshape(-1, int(points.shape[2]) ** 2 * channels)
