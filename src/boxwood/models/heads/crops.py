"""Learning from a part of each canvas. Where objects are small, that makes a large canvas's steps cheap."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from boxwood.models import team
from boxwood.models.heads.head import Target
from boxwood.models.suppression import clip_to_canvas

STEP = 16  # the coarsest stride of a backbone's maps: corners lie on their cells
AIMED = 0.7  # the share of crops that are put on an object. The rest teach what else there is.
STRAY = 0.35  # of a crop's side: how far off its centre that object may lie


@dataclass(frozen=True)
class Crops:
    corners: list[list[int]]  # B times x and y, in canvas pixels
    width: int
    height: int

    @classmethod
    def drawn(cls, targets: Sequence[Target], canvas: tuple[int, int], side: int) -> "Crops":
        """`canvas` is a height and a width."""
        whole = torch.tensor(canvas[::-1])
        sides = whole.clamp(max=side)
        draws = team.own_rows(lambda count: torch.rand(count, 4), len(targets))
        centres = draws[:, :2] * whole
        for centre, draw, target in zip(centres, draws, targets, strict=True):
            if len(target.boxes) and draw[2] < AIMED:
                aim = _centres(target.boxes)[int(draw[3] * len(target.boxes))].cpu()
                centre.copy_(aim + (2 * draw[:2] - 1) * STRAY * sides)
        corners = ((centres - sides / 2) / STEP).round().long() * STEP
        return cls(corners.clamp(min=0).minimum(whole - sides).tolist(), *sides.tolist())

    def of_maps(self, maps: Tensor, stride: int) -> Tensor:
        """(B, C, H, W) -> (B, C, height / stride, width / stride), with channels last in memory."""
        parts = [
            one[y // stride : (y + self.height) // stride, x // stride : (x + self.width) // stride]
            for one, (x, y) in zip(maps.permute(0, 2, 3, 1), self.corners, strict=True)
        ]
        return torch.stack(parts).permute(0, 3, 1, 2)

    def of_targets(self, targets: Sequence[Target]) -> list[Target]:
        """The objects whose centres are in a crop, cut to it."""
        cropped = []
        for (boxes, labels, flipped), corner in zip(targets, self.corners, strict=True):
            boxes = boxes - boxes.new_tensor(corner * 2)
            sides, centres = boxes.new_tensor([self.width, self.height]), _centres(boxes)
            kept = ((centres >= 0) & (centres < sides)).all(dim=1)
            cropped.append(
                Target(clip_to_canvas(boxes[kept], (self.height, self.width)), labels[kept], flipped)
            )
        return cropped


def _centres(boxes: Tensor) -> Tensor:
    return (boxes[:, :2] + boxes[:, 2:]) / 2
