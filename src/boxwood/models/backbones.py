"""Backbones: from a batch of canvases to feature maps."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from boxwood.errors import BoxwoodError
from boxwood.models.pretrained import create_pretrained

PROBE_SIDE = 64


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


class TimmBackbone(Backbone):
    """A pretrained `timm` network, cut after the last of the maps at `strides`.

    Stages whose stride is at least `trained_from` learn (4 is VGG's conv3_1, 8 a ResNet's layer2); with None
    it is frozen. Batch norms never change: detection's batches are too small for them. A caller that needs
    the network's later layers passes it in as `pretrained`, having taken them first.
    """

    def __init__(
        self,
        name: str,
        strides: Sequence[int],
        *,
        trained_from: int | None = None,
        pretrained: nn.Module | None = None,
    ) -> None:
        super().__init__()
        body: Any = create_pretrained(name) if pretrained is None else pretrained
        self.body = body.eval()
        self.normalise = Normalise(body.pretrained_cfg["mean"], body.pretrained_cfg["std"])
        self.body.requires_grad_(trained_from is not None)
        with torch.enable_grad():
            maps = _probe(self.body)
        stage_at = {PROBE_SIDE / each.shape[-1]: stage for stage, each in enumerate(maps)}
        if missing := [stride for stride in strides if stride not in stage_at]:
            raise BoxwoodError(
                f"The backbone {name} does not suit this recipe, which needs feature maps of stride "
                f"{', '.join(map(str, missing))} at any picture size. "
                "Choose a convolutional one, such as resnet18.a1_in1k or mobilenetv3_large_100.ra_in1k."
            )
        self.strides = list(strides)
        self.stages = [stage_at[stride] for stride in strides]
        self.channels = [maps[stage].shape[1] for stage in self.stages]
        if trained_from is not None:
            fixed = [maps[stage] for stride, stage in stage_at.items() if stride < trained_from]
            self._train_only(self._weights_behind([maps[self.stages[-1]]]) - self._weights_behind(fixed))
        self.body.prune_intermediate_layers(self.stages, prune_norm=True, prune_head=True)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        maps: list[Tensor] = self.body.forward_intermediates(
            self.normalise(pixels), indices=self.stages, stop_early=True, intermediates_only=True
        )
        return maps

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.body.eval()
        return self

    def _weights_behind(self, maps: list[Tensor]) -> set[Tensor]:
        """The weights that these maps depend on. Asking autograd serves every way of naming layers."""
        pending = [each.grad_fn for each in maps]
        seen = set()
        while pending:
            if (node := pending.pop()) is not None and node not in seen:
                seen.add(node)
                pending += [source for source, _ in node.next_functions]
        return {node.variable for node in seen if hasattr(node, "variable")}

    def _train_only(self, weights: set[Tensor]) -> None:
        for layer in self.body.modules():
            for weight in layer.parameters(recurse=False):
                weight.requires_grad_(weight in weights and not isinstance(layer, nn.BatchNorm2d))


def _probe(network: Any) -> list[Tensor]:
    """Every stage's map of a small blank picture; none if the network cannot give them."""
    if not hasattr(network, "prune_intermediate_layers"):
        return []
    blank = torch.zeros(1, 3, PROBE_SIDE, PROBE_SIDE)
    try:
        return list(network.forward_intermediates(blank, intermediates_only=True))
    except (AssertionError, RuntimeError):  # it takes one size only
        return []
