"""Where a head's input comes from: the cache if the backbone is frozen, else the backbone itself."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence

import onnx
import torch
from torch import Tensor

from boxwood.inference.runtime import PIXELS, Weights, open_session
from boxwood.models.backbones import Backbone
from boxwood.models.heads.head import Features
from boxwood.parallel import ordered_map
from boxwood.training.examples import Example
from boxwood.training.feature_cache import FeatureCache

LARGEST_HALF = torch.finfo(torch.float16).max


class FeatureSource(ABC):
    def __init__(self, device: torch.device) -> None:
        self.device = device

    def features(self, batch: Sequence[Example], dtype: torch.dtype) -> Features:
        width, height = (max(example.view.canvas[axis] for example in batch) for axis in (0, 1))
        has_proposals = batch[0].picture.proposals is not None
        proposals = [example.proposals(self.device) for example in batch] if has_proposals else None
        return Features(self._maps(batch, dtype), (height, width), proposals)

    @abstractmethod
    def _maps(self, batch: Sequence[Example], dtype: torch.dtype) -> list[Tensor]: ...

    def _stacked(self, grids: Sequence[Tensor], dtype: torch.dtype) -> Tensor:
        """B times (H, W, C) -> (B, H, W, C), padded on the right and below to the largest."""
        shape = [max(sides) for sides in zip(*(grid.shape for grid in grids), strict=True)]
        batch = torch.empty(len(grids), *shape, dtype=dtype)
        for slot, grid in zip(batch, grids, strict=True):
            if grid.shape != slot.shape:
                slot.zero_()
            slot[: grid.shape[0], : grid.shape[1]] = grid
        return batch.to(self.device)


class LiveFeatures(FeatureSource):
    def __init__(self, backbone: Backbone, device: torch.device) -> None:
        super().__init__(device)
        self.backbone = backbone

    def _maps(self, batch: Sequence[Example], dtype: torch.dtype) -> list[Tensor]:
        canvases = [torch.from_numpy(pixels) for pixels in ordered_map(Example.pixels, batch)]
        maps: list[Tensor] = self.backbone(self._stacked(canvases, torch.uint8))
        return maps


class CachedFeatures(FeatureSource):
    """Runs a backbone's graph once a view. Each call uses one core, so call `prepare` from many threads."""

    def __init__(self, graph: onnx.ModelProto, weights: Weights, device: torch.device) -> None:
        super().__init__(device)
        self.cache = FeatureCache()
        self.session = open_session(graph, weights, threads=1)
        self.identity = _identity(graph, weights)

    def prepare(self, example: Example) -> None:
        if not self.cache.claim(self._key(example)):
            self._compute(example)

    def _maps(self, batch: Sequence[Example], dtype: torch.dtype) -> list[Tensor]:
        by_example = [self.cache.get(self._key(example)) or self._compute(example) for example in batch]
        return [self._stacked(level, dtype).permute(0, 3, 1, 2) for level in zip(*by_example, strict=True)]

    def _compute(self, example: Example) -> list[Tensor]:
        """Maps of (H, W, C) float16: the head's convolutions are fastest with channels last."""
        outputs = self.session.run(None, {PIXELS: example.pixels()[None]})
        maps = [
            torch.from_numpy(each[0].clip(-LARGEST_HALF, LARGEST_HALF).transpose(1, 2, 0)) for each in outputs
        ]
        maps = [each.to(torch.float16, memory_format=torch.contiguous_format) for each in maps]
        self.cache.put(self._key(example), maps)
        return maps

    def _key(self, example: Example) -> str:
        return hashlib.sha256(self.identity + example.key).hexdigest()[:32]


def _identity(graph: onnx.ModelProto, weights: Weights) -> bytes:
    """A digest of what a graph computes. It leaves out the names of values, which differ with the head."""
    digest = hashlib.sha256()
    for node in graph.graph.node:
        digest.update(node.op_type.encode() + b"".join(each.SerializeToString() for each in node.attribute))
    for value in graph.graph.input:
        if value.name in weights:
            digest.update(weights[value.name].data)
    return digest.digest()
