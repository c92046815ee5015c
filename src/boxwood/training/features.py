"""Where a head's input comes from: the cache if the backbone is frozen, else the backbone itself."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

from boxwood.cache import Cache, open_cache
from boxwood.errors import BoxwoodError
from boxwood.models import team
from boxwood.models.backbones import Backbone
from boxwood.models.graph import weights_of
from boxwood.models.heads.head import Features
from boxwood.parallel import ordered_map
from boxwood.training.assembly import Assembly
from boxwood.training.examples import Example
from boxwood.training.extractors import Extractor, GraphExtractor, ModuleExtractor, identity_of


class FeatureSource(ABC):
    at_once = 1  # how many examples `prepare` likes to be given

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def prepare(self, examples: Sequence[Example]) -> None:  # noqa: B027 (only a cache has work to do)
        """Do ahead what can be. Call it from many threads."""

    def features(self, batch: Sequence[Example], dtype: torch.dtype, *, shared: bool = False) -> Features:
        """`shared` says that other processes have the rest of the batch, which is padded as a whole."""
        width, height = _largest([example.view.canvas for example in batch], shared)
        has_proposals = batch[0].picture.proposals is not None
        proposals = [example.proposals(self.device) for example in batch] if has_proposals else None
        return Features(self._maps(batch, dtype, shared), (height, width), proposals)

    @abstractmethod
    def _maps(self, batch: Sequence[Example], dtype: torch.dtype, shared: bool) -> list[Tensor]: ...

    def _stacked(self, grids: Sequence[Tensor], dtype: torch.dtype, shared: bool) -> Tensor:
        """B times (H, W, C) -> (B, H, W, C), padded on the right and below to the largest."""
        shape = _largest([grid.shape for grid in grids], shared)
        batch = torch.empty(len(grids), *shape, dtype=dtype, device=self.device)
        for slot, grid in zip(batch, grids, strict=True):
            if grid.shape != slot.shape:
                slot.zero_()
            slot[: grid.shape[0], : grid.shape[1]] = grid.to(self.device)
        return batch


class LiveFeatures(FeatureSource):
    def __init__(self, backbone: Backbone, device: torch.device) -> None:
        super().__init__(device)
        self.backbone = backbone

    def _maps(self, batch: Sequence[Example], dtype: torch.dtype, shared: bool) -> list[Tensor]:
        canvases = [torch.from_numpy(pixels) for pixels in ordered_map(Example.pixels, batch)]
        maps: list[Tensor] = self.backbone(self._stacked(canvases, torch.uint8, shared))
        return maps


class CachedFeatures(FeatureSource):
    """Runs the backbone once a view, and again only if the cache has not kept the result."""

    def __init__(self, extractor: Extractor, identity: bytes, device: torch.device) -> None:
        super().__init__(device)
        self.extractor, self.identity, self.at_once = extractor, identity, extractor.at_once
        self.cache = _writable_cache()

    def prepare(self, examples: Sequence[Example]) -> None:
        missing = [example for example in examples if not self.cache.touch(self.place(example))]
        if missing and not self.cache.full:
            self._compute(missing)

    def place(self, example: Example) -> Path:
        return place_of(example, self.identity, self.cache)

    def bytes_of(self, example: Example) -> int:
        return sum(level.nbytes for level in self._maps([example], torch.float16, shared=False))

    def pass_around(self, examples: Sequence[Example]) -> None:
        """Copy to each machine's cache what only others have. Processes of one machine share theirs."""
        places = [self.place(example) for example in examples]
        held = np.array(team.each([place.exists() for place in places]), dtype=bool)  # (processes, examples)
        for index in np.flatnonzero(held.any(axis=0) & ~held.all(axis=0)):
            holder, place = int(held[:, index].argmax()), places[index]
            content = team.told(
                self.cache.get(place) if team.rank() == holder else None, bytes | None, holder
            )
            if content and not place.exists():
                self.cache.put(place, content)

    def _maps(self, batch: Sequence[Example], dtype: torch.dtype, shared: bool) -> list[Tensor]:
        contents = [self.cache.get(self.place(example)) for example in batch]
        if missing := [at for at, content in enumerate(contents) if content is None]:
            parts = [missing[start : start + self.at_once] for start in range(0, len(missing), self.at_once)]
            computed = ordered_map(lambda part: self._compute([batch[at] for at in part]), parts)
            for at, content in zip(missing, (each for part in computed for each in part), strict=True):
                contents[at] = content
        levels = zip(*(_unpacked(content) for content in contents if content), strict=True)
        return [self._stacked(level, dtype, shared).permute(0, 3, 1, 2) for level in levels]

    def _compute(self, examples: Sequence[Example]) -> list[bytes]:
        contents = list(map(_packed, self.extractor(examples)))
        for example, content in zip(examples, contents, strict=True):
            self.cache.put(self.place(example), content)
        return contents


def feature_source(assembly: Assembly, device: torch.device) -> FeatureSource:
    """Also moves the network to the device."""
    network, graph = assembly.network, assembly.graphs.backbone
    if not network.frozen:
        assembly.move_to(device)
        return LiveFeatures(network.backbone, device)
    weights = weights_of(network)
    assembly.move_to(device)
    on_cpu = device.type == "cpu"
    extractor = GraphExtractor(graph, weights) if on_cpu else ModuleExtractor(network.backbone.eval(), device)
    return CachedFeatures(extractor, identity_of(graph, weights, extractor), device)


def place_of(example: Example, identity: bytes, cache: Cache) -> Path:
    return cache.place("features", identity + example.key)


def _packed(maps: list[Tensor]) -> bytes:
    return save({str(level): each for level, each in enumerate(maps)})


def _unpacked(content: bytes) -> list[Tensor]:
    maps = load(content)
    return [maps[str(level)] for level in range(len(maps))]


def _largest(shapes: Sequence[Sequence[int]], shared: bool) -> list[int]:
    own = [max(sides) for sides in zip(*shapes, strict=True)]
    return [int(max(sides)) for sides in zip(*team.each(own), strict=True)] if shared else own


def _writable_cache() -> Cache:
    cache = open_cache()
    try:
        cache.make_shelf("features")
        cause = "" if os.access(cache.folder / "features", os.W_OK) else "Permission denied"
    except OSError as error:
        cause = str(error.strerror)
    if cause:
        raise BoxwoodError(
            f"Cannot keep features in {cache.folder}: {cause}. Set BOXWOOD_CACHE to a writable folder."
        )
    cache.hold_from_now()
    return cache
