"""Where a head's outputs sit on the canvas."""

from collections.abc import Sequence

import torch
from torch import Tensor


def cell_centres(feature_map: Tensor) -> Tensor:
    """(B, C, H, W) -> (H * W, 2) each cell's x and y, in cells, row by row as the map flattens."""
    rows, columns = (
        torch.arange(side, dtype=torch.float32, device=feature_map.device) + 0.5
        for side in feature_map.shape[2:]
    )
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    return torch.stack([x, y], dim=-1).reshape(-1, 2)


def canvas_sides(size: tuple[int, int], device: torch.device) -> Tensor:
    """A height and a width, which are tensors while a graph is traced -> (2,) the width and the height."""
    one = torch.ones((), device=device)
    return torch.stack([one * size[1], one * size[0]])


def cell_sides(feature_map: Tensor, size: tuple[int, int]) -> Tensor:
    """(2,) the width and height in pixels of one cell, where the map's cells share out the canvas."""
    _, _, rows, columns = feature_map.shape
    return canvas_sides(size, feature_map.device) / canvas_sides((rows, columns), feature_map.device)


def tile(points: Tensor, half_sides: Tensor) -> Tensor:
    """(P, 2) centres, (S, 2) shapes -> (P * S, 4) every shape at every point, ordered as `per_anchor`."""
    return torch.cat([points[:, None] - half_sides, points[:, None] + half_sides], dim=-1).reshape(-1, 4)


def per_anchor(outputs: Tensor, width: int) -> Tensor:
    """A convolution's (B, S * width, H, W) -> (B, H * W * S, width), so that row i sits over anchor i."""
    return outputs.permute(0, 2, 3, 1).reshape(outputs.shape[0], -1, width)


def scaled_anchors(
    feature_map: Tensor, size: tuple[int, int], scales: Sequence[float], ratios: Sequence[float]
) -> Tensor:
    """Faster R-CNN's and RetinaNet's anchors: each ratio of height to width at each scale, in pixels.

    As in torchvision, they have whole-pixel corners and are centred on their cell's top left corner.
    """
    shapes = [(scale / ratio**0.5, scale * ratio**0.5) for ratio in ratios for scale in scales]
    half_sides = [[max(1, round(side / 2)) for side in shape] for shape in shapes]
    points = (cell_centres(feature_map) - 0.5) * cell_sides(feature_map, size).floor()
    return tile(points, points.new_tensor(half_sides))
