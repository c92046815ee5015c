"""Where a head's outputs sit on the canvas."""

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
