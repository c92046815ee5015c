"""A second look at each box, as in Fast R-CNN: read the features along its edges, then correct and judge it.

A cell near an object's centre guesses at edges that it hardly sees. R boxes, S samples a side.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwood.models import team
from boxwood.models.aligned_matching import paired_overlap

# Where a box is sampled, as fractions of each side: closely around both edges, and once in the middle.
SAMPLES = (-0.18, -0.06, 0.06, 0.18, 0.5, 0.82, 0.94, 1.06, 1.18)
THIN, HIDDEN = 24, 192
STRIDE = 4
STEP = 0.1  # of a side, for an output of 1
JITTER = 0.04  # of a side: keeps the task hard as the first look improves


class SecondLook(nn.Module):
    def __init__(self, detail_channels: int, channels: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            nn.Conv2d(detail_channels, THIN, 3, padding=1, bias=False), nn.BatchNorm2d(THIN), nn.SiLU()
        )
        self.thin = nn.Sequential(nn.Conv2d(channels, THIN, 1, bias=False), nn.BatchNorm2d(THIN))
        self.hidden = nn.Sequential(
            nn.Linear(THIN * len(SAMPLES) ** 2, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, HIDDEN), nn.SiLU()
        )
        self.verdict = nn.Linear(HIDDEN, 5)
        for weights in self.verdict.parameters():
            nn.init.zeros_(weights)

    def edge_map(self, detail: Tensor, finest: Tensor) -> Tensor:
        """What it reads, from the backbone's map at stride 4 and the pyramid's at stride 8."""
        fine: Tensor = self.fine(detail)
        return fine + functional.interpolate(self.thin(finest), scale_factor=2, mode="bilinear")

    def forward(self, maps: Tensor, boxes: Tensor, canvases: Tensor) -> tuple[Tensor, Tensor]:
        """An edge map, (R, 4) boxes and (R,) their canvases -> better boxes, and (R,) logits of fit."""
        sides = (boxes[:, 2:] - boxes[:, :2]).clamp(min=STRIDE)
        points = boxes[:, :2, None] + sides[:, :, None] * boxes.new_tensor(SAMPLES)
        verdict = self.verdict(self.hidden(sample_grids(maps, points / STRIDE, canvases))).float()
        return boxes + verdict[:, :4] * STEP * sides.repeat(1, 2), verdict[:, 4]

    def twice(self, maps: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """On one canvas: the mean of a look, and of another from where that one ended."""
        canvases = torch.zeros_like(boxes[:, 0], dtype=torch.long)
        once, fit = self(maps, boxes, canvases)
        again, fit_again = self(maps, once, canvases)
        return (once + again) / 2, (fit + fit_again) / 2

    def losses(self, maps: Tensor, boxes: Tensor, canvases: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
        """Of the corrected boxes, and of the judgements."""
        noise = team.own_rows(lambda count: torch.randn(count, 4), len(boxes)).to(boxes)
        boxes = boxes + noise * JITTER * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
        corrected, fit = self(maps, boxes, canvases)
        overlap, generalised = paired_overlap(corrected, truth)
        weights, _ = paired_overlap(boxes, truth)  # a box far off shows too little of its object
        thresholds_passed = (2 * overlap.detach() - 1).clamp(min=0)  # the share of AP's IoUs, from 0.5 to 1
        judging = functional.binary_cross_entropy_with_logits(fit, thresholds_passed, reduction="sum")
        correcting = ((1 - generalised) * weights).sum() / team.total(weights.sum()).clamp(min=1)
        return correcting, judging / max(team.total(len(fit)), 1)


def sample_grids(maps: Tensor, points: Tensor, canvases: Tensor) -> Tensor:
    """Bilinear samples, zero outside the map. (R, 2, S) x and y in cells -> (R, S * S * C).

    `grid_sample` would need every canvas to have as many boxes as the most crowded.
    """
    _, channels, rows, columns = map(int, maps.shape)
    before = (points - 0.5).floor()
    fraction = points - 0.5 - before
    cells, weights = torch.stack([before, before + 1]), torch.stack([1 - fraction, fraction])
    inside = cells.clamp(min=0).minimum(points.new_tensor([columns - 1, rows - 1])[:, None])
    x, y = inside.long().unbind(2)  # (2, R, S)
    x_weights, y_weights = (weights * (inside == cells)).unbind(2)
    cell_values = maps.permute(0, 2, 3, 1).reshape(-1, channels).float()

    def corner(row: int, column: int) -> Tensor:
        """(R * S * S, C). One gather for all four is slower on onnxruntime, which sums slowly."""
        places = ((canvases[:, None] * rows + y[row]) * columns)[:, :, None] + x[column][:, None, :]
        shares = y_weights[row][:, :, None] * x_weights[column][:, None, :]
        return cell_values.index_select(0, places.reshape(-1)) * shares.reshape(-1, 1)

    sampled = corner(0, 0) + corner(0, 1) + corner(1, 0) + corner(1, 1)
    return sampled.reshape(-1, int(points.shape[2]) ** 2 * channels)
