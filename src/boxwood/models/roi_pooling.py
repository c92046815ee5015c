"""RoI max pooling: a region of any shape becomes a small grid of features. R regions, P bins a side."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision.ops import roi_pool


@dataclass(frozen=True)
class RoiPooling:
    side: int  # bins
    stride: int  # canvas pixels to a cell of the map

    def __call__(self, feature_map: Tensor, regions: list[Tensor]) -> Tensor:
        """(B, C, H, W), B times (R, 4) in canvas pixels -> (all R, C, P, P)."""
        pooled: Tensor = roi_pool(feature_map.float(), regions, self.side, 1 / self.stride)
        return pooled

    def distinct(self, regions: Tensor) -> tuple[Tensor, Tensor]:
        """(R, 4) -> (U, 4) those that pool differently, and (R,) each region's row among them.

        On a small canvas nearly half of the proposals round to the same cells as another.
        """
        cells, rows = self._corner_cells(regions).unique(dim=0, return_inverse=True)
        return cells * self.stride, rows

    def bins(self, feature_map: Tensor, region: Tensor) -> Tensor:
        """(4,) one region on the canvas -> (P * P, 4) the pixels that each of its bins reads, row by row."""
        first, last = self._corner_cells(region).view(2, 2)
        steps = torch.arange(self.side + 1, device=region.device)[:, None]
        edges = steps * ((last - first + 1) / self.side)  # (P + 1, 2), in cells
        starts, ends = (
            torch.cartesian_prod(each[:, 1], each[:, 0]).flip(1) + first
            for each in (edges[:-1].floor(), edges[1:].ceil())
        )
        rows, columns = feature_map.shape[2:]
        cells = torch.cat([starts, ends], dim=1).minimum(region.new_tensor([columns, rows] * 2))
        return cells * self.stride

    def _corner_cells(self, regions: Tensor) -> Tensor:
        return (regions * (1 / self.stride) + 0.5).floor()
