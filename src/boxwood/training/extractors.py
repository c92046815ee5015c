"""Running a frozen backbone: its graph on a CPU, and the torch module on any other device."""

from collections.abc import Sequence
from itertools import groupby
from threading import Lock
from typing import Protocol

import onnx
import PIL
import torch
import xxhash
from torch import Tensor

from boxwood.inference.runtime import PIXELS, Weights, open_session
from boxwood.models.arithmetic import fastest_float, mixed_precision
from boxwood.models.backbones import Backbone
from boxwood.training.examples import Example

LARGEST_HALF = torch.finfo(torch.float16).max
VERSION = 3  # raise it when the same view would be drawn differently, so that earlier features go unused


class Extractor(Protocol):
    """Many threads may call one at once."""

    at_once: int  # how many examples it likes to be given
    arithmetic: str  # features from another kind are close, but not the same

    def __call__(self, examples: Sequence[Example]) -> list[list[Tensor]]:
        """Each example's maps, as (H, W, C) float16: convolutions are fastest with channels last."""


class GraphExtractor:
    """A call uses one core."""

    at_once = 1
    arithmetic = "onnxruntime"

    def __init__(self, graph: onnx.ModelProto, weights: Weights) -> None:
        self.session = open_session(graph, weights, threads=1)

    def __call__(self, examples: Sequence[Example]) -> list[list[Tensor]]:
        outputs = (self.session.run(None, {PIXELS: example.pixels()[None]}) for example in examples)
        return [[_stored(torch.from_numpy(level))[0] for level in levels] for levels in outputs]


class ModuleExtractor:
    """Callers decode their pictures side by side, and take turns on the device."""

    at_once = 8

    def __init__(self, backbone: Backbone, device: torch.device) -> None:
        self.backbone, self.device = backbone, device
        self.arithmetic = f"{device.type} {fastest_float(device)}"
        self._turn = Lock()

    def __call__(self, examples: Sequence[Example]) -> list[list[Tensor]]:
        found: list[list[Tensor]] = []
        # Padding a canvas to another's size would change its features.
        for _, alike in groupby(examples, lambda example: example.view.canvas):
            pixels = torch.stack([torch.from_numpy(example.pixels()) for example in alike])
            with self._turn, torch.no_grad(), mixed_precision(self.device):
                levels = [_stored(level).cpu() for level in self.backbone(pixels.to(self.device))]
            found += map(list, zip(*levels, strict=True))
        return found


def identity_of(graph: onnx.ModelProto, weights: Weights, extractor: Extractor) -> bytes:
    """A digest of what is computed. It leaves out the names of values, which differ with the head."""
    digest = xxhash.xxh3_128(f"{VERSION} {PIL.__version__} {extractor.arithmetic}".encode())
    numbers: dict[str, int] = {}
    for node in graph.graph.node:
        wiring = [numbers.setdefault(name, len(numbers)) for name in (*node.input, *node.output)]
        digest.update(f"{node.op_type}{wiring}".encode())
        digest.update(b"".join(each.SerializeToString() for each in node.attribute))
    digest.update(repr([numbers[value.name] for value in graph.graph.output]).encode())
    for value in graph.graph.input:
        if value.name in weights:
            digest.update(weights[value.name].data)
    return digest.digest()


def _stored(maps: Tensor) -> Tensor:
    """(B, C, H, W) -> (B, H, W, C) float16."""
    within = maps.float().clamp(-LARGEST_HALF, LARGEST_HALF).permute(0, 2, 3, 1)
    return within.to(torch.float16, memory_format=torch.contiguous_format)
