"""The backbone of `auto`: a transformer for what things are, beside a small convolutional net for where."""

from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from boxwood.models.backbones import Backbone, Normalise, TimmBackbone
from boxwood.models.pretrained import create_pretrained
from boxwood.models.quantised import quantise_linear_layers


class PairedBackbone(Backbone):
    """Gives the detail network's maps at strides 4, 8 and 16, then one map of meaning.

    The last has `grid` columns and rows whatever the canvas, so that its cost is planned on its own.
    A transformer can learn only through adapters, of rank `adapter_rank`.
    """

    def __init__(
        self, meaning: str, detail: str, grid: tuple[int, int], *, adapter_rank: int = 0, learns: bool = False
    ) -> None:
        super().__init__()
        self.detail = TimmBackbone(detail, (4, 8, 16), trained_from=4 if learns else None)
        is_transformer = meaning.removeprefix("timm/").startswith(("vit_", "deit_", "deit3_"))
        self.meaning = (
            _Transformer(meaning, grid, adapter_rank)
            if is_transformer
            else TimmBackbone(meaning, (16, 32), trained_from=8 if learns else None)
        )
        if not learns:
            self.requires_grad_(False)
        self.grid = grid
        self.channels = [*self.detail.channels, sum(self.meaning.channels)]
        self.strides = [*self.detail.strides, 16]

    def forward(self, pixels: Tensor) -> list[Tensor]:
        columns, rows = self.grid
        patch = self.meaning.strides[0]
        reduced = resized(pixels.permute(0, 3, 1, 2).float(), rows * patch, columns * patch).permute(
            0, 2, 3, 1
        )
        meaning = [resized(layer, rows, columns) for layer in self.meaning(reduced)]
        return [*self.detail(pixels), torch.cat(meaning, dim=1)]


def resized(maps: Tensor, height: int, width: int) -> Tensor:
    if (int(maps.shape[2]), int(maps.shape[3])) == (int(height), int(width)):
        return maps
    return functional.interpolate(maps, (height, width), mode="bilinear")


class _Transformer(Backbone):
    """Gives its middle and last layers: the one knows shapes and parts, the other knows kinds."""

    def __init__(self, name: str, grid: tuple[int, int], adapter_rank: int) -> None:
        super().__init__()
        body: Any = create_pretrained(name, num_classes=0)
        patch = body.patch_embed.patch_size[0]
        body.set_input_size(img_size=(grid[1] * patch, grid[0] * patch))
        self.body: Any = body.requires_grad_(False).eval()
        quantise_linear_layers(body.blocks, adapter_rank)
        self.normalise = Normalise(body.pretrained_cfg["mean"], body.pretrained_cfg["std"])
        self.layers = [len(body.blocks) // 2 - 1, len(body.blocks) - 1]
        self.channels = [body.embed_dim] * 2
        self.strides = [patch] * 2

    def forward(self, pixels: Tensor) -> list[Tensor]:
        maps: list[Tensor] = self.body.forward_intermediates(
            self.normalise(pixels), indices=self.layers, norm=True, intermediates_only=True
        )
        return maps

    def train(self, mode: bool = True) -> Self:
        return super().train(False)
