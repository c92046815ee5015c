"""Backbones: from a batch of canvases to feature maps."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Backbone(nn.Module):
    """Takes (B, H, W, 3) uint8 pixels and returns maps of (B, C, H / stride, W / stride), finest first.

    One whose weights all have `requires_grad` off is frozen, and its features are cached.
    """

    channels: list[int]
    strides: list[int]


class Normalise(nn.Module):
    """(B, H, W, 3) uint8 -> (B, 3, H, W) float32, as a pretrained network expects it."""

    mean: Tensor
    scale: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1) * 255)
        self.register_buffer("scale", 1 / (torch.tensor(std).view(3, 1, 1) * 255))

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) * self.scale
