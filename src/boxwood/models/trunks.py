"""A pretrained classifier, cut in two for a region detector: layers for the picture, and for each region."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import timm
import torch
from timm.layers.norm import LayerNorm2d
from timm.models import VGG, VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from boxwood.errors import BoxwoodError
from boxwood.models.backbones import Backbone, Normalise, TimmBackbone
from boxwood.models.pretrained import create_pretrained

STRIDE = 16
# Where fc6 and fc7 are new. They run on thousands of regions, so they have a thirtieth of VGG's weights.
NEW_CHANNELS = 128
NEW_WIDTH = 512


class Trunk(NamedTuple):
    backbone: Backbone
    neck: nn.Module  # the backbone's maps -> the one map that all regions share, (B, channels, H, W)
    channels: int
    region_layers: nn.Module  # pooled regions, (R, channels, P, P) -> (R, width)
    width: int

    @property
    def stride(self) -> int:
        return self.backbone.strides[0]


def region_trunk(name: str, *, size: int | None, bins: int, trained_from: int | None) -> Trunk:
    """VGG loses its last pool and keeps its fc6 and fc7. Other networks have none, and get new ones."""
    backbone: Backbone
    if takes_one_size(name):
        backbone = PatchBackbone(name, size, trained=trained_from is not None)
    else:
        network = create_pretrained(name)
        if isinstance(network, VGG) and network.pre_logits.input_kernel_size == bins:
            fc6, fc7 = _as_linear(network.pre_logits.fc1), _as_linear(network.pre_logits.fc2)
            layers = nn.Sequential(nn.Flatten(), fc6, nn.ReLU(), nn.Dropout(), fc7, nn.ReLU(), nn.Dropout())
            backbone = TimmBackbone(name, [STRIDE], trained_from=trained_from, pretrained=network)
            return Trunk(backbone, FinestMap(), backbone.channels[0], layers, fc7.out_features)
        backbone = TimmBackbone(name, [STRIDE, 2 * STRIDE], trained_from=trained_from, pretrained=network)
    layers = nn.Sequential(
        nn.Flatten(), *_new_layer(NEW_CHANNELS * bins**2, NEW_WIDTH), *_new_layer(NEW_WIDTH, NEW_WIDTH)
    )
    return Trunk(backbone, MergedMaps(backbone.channels), NEW_CHANNELS, layers, NEW_WIDTH)


def takes_one_size(name: str) -> bool:
    """Whether a network is built for one size of canvas, as a vision transformer is."""
    architecture = name.removeprefix("timm/").partition(".")[0]
    published = timm.models.get_pretrained_cfg(architecture)
    return published is not None and bool(published.fixed_input_size)


class FinestMap(nn.Module):
    def forward(self, maps: list[Tensor]) -> Tensor:
        return maps[0]


class MergedMaps(nn.Module):
    """Every map, narrowed and added onto the finest: the deepest layers' meaning at a stride fit to pool."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        # Normalising each cell lets one learning rate serve backbones whose features differ in scale.
        self.narrow = nn.ModuleList(
            nn.Sequential(nn.Conv2d(count, NEW_CHANNELS, 1), LayerNorm2d(NEW_CHANNELS)) for count in channels
        )

    def forward(self, maps: list[Tensor]) -> Tensor:
        narrowed: list[Tensor] = [narrow(each) for narrow, each in zip(self.narrow, maps, strict=True)]
        merged, *coarser = narrowed
        for each in coarser:
            merged = merged + functional.interpolate(each, size=merged.shape[2:])
        return merged


class PatchBackbone(Backbone):
    """A vision transformer's last layer as one map, for square canvases of `size`."""

    def __init__(self, name: str, size: int | None, *, trained: bool) -> None:
        super().__init__()
        with torch.device("meta"):
            plain = isinstance(
                timm.create_model(name.removeprefix("timm/").partition(".")[0]), VisionTransformer
            )
        if not plain or size is None:
            raise BoxwoodError(
                f"The backbone {name} takes pictures of one size only. Of those, this recipe can use a plain "
                "vision transformer with a --size. Otherwise choose one such as resnet18.a1_in1k."
            )
        body: Any = create_pretrained(name, img_size=size, num_classes=0, global_pool="", fc_norm=False)
        body.requires_grad_(False)
        # As with convolutions, the earliest layers stay as they are.
        body.blocks[len(body.blocks) // 3 :].requires_grad_(trained)
        self.body = body
        self.normalise = Normalise(body.pretrained_cfg["mean"], body.pretrained_cfg["std"])
        self.channels = [body.embed_dim]
        self.strides = [body.patch_embed.feat_ratio()]

    def forward(self, pixels: Tensor) -> list[Tensor]:
        maps: list[Tensor] = self.body.forward_intermediates(
            self.normalise(pixels), indices=1, norm=True, intermediates_only=True
        )
        return maps


def _new_layer(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.ReLU()]


def _as_linear(convolution: Any) -> nn.Linear:
    """timm keeps fc6 and fc7 as convolutions, which run far slower on inputs of their own size."""
    linear = nn.Linear(convolution.weight[0].numel(), convolution.out_channels, device="meta")
    linear.weight = nn.Parameter(convolution.weight.detach().flatten(1))
    linear.bias = nn.Parameter(convolution.bias.detach())
    return linear
