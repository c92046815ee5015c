"""Box coders: how a head's four numbers move and resize a reference box. All compute in float32."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

LARGEST_LOG_GROWTH = math.log(1000 / 16)  # keeps an untrained head's exp() finite


def centres_and_sides(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """(..., 4) corners -> (..., 2), (..., 2)."""
    sides = boxes[..., 2:] - boxes[..., :2]
    return boxes[..., :2] + sides / 2, sides


def corners(centres: Tensor, sides: Tensor) -> Tensor:
    """(..., 2), (..., 2) -> (..., 4)."""
    return torch.cat([centres - sides / 2, centres + sides / 2], dim=-1)


@dataclass(frozen=True)
class BoxCoder:
    """R-CNN's offsets: the centre's shift over the reference's size, and the log of the ratio of sizes.

    Arguments are (..., 4) and broadcast: offsets for each class, (R, K, 4), go with `references[:, None]`.
    """

    weights: tuple[float, float, float, float] = (1, 1, 1, 1)  # bring typical offsets near unit variance

    def encode(self, boxes: Tensor, references: Tensor) -> Tensor:
        centres, sides = centres_and_sides(boxes)
        origins, units = centres_and_sides(references)
        offsets = torch.cat([(centres - origins) / units, (sides / units).log()], dim=-1)
        return offsets * offsets.new_tensor(self.weights)

    def decode(self, offsets: Tensor, references: Tensor) -> Tensor:
        origins, units = centres_and_sides(references)
        offsets = offsets.float() / references.new_tensor(self.weights)
        growth = offsets[..., 2:].clamp(max=LARGEST_LOG_GROWTH).exp()
        return corners(origins + offsets[..., :2] * units, growth * units)


def decode_within_cell(outputs: Tensor, anchors: Tensor, cell_sides: Tensor) -> Tensor:
    """The grid's coder: a centre moves by at most half a cell, and a side changes by at most half.

    `outputs` is (..., A, 4), `anchors` (A, 4) and `cell_sides` (2,). Most boxes have no code, so there is
    no inverse, and the loss compares decoded corners.
    """
    centres, sides = centres_and_sides(anchors)
    change = outputs.float().tanh() / 2
    return corners(centres + change[..., :2] * cell_sides, sides * (1 + change[..., 2:]))
