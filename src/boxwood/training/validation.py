"""Detecting with a network while it trains."""

from collections.abc import Sequence

import torch

from boxwood.detections import Detections
from boxwood.inference.detector import on_picture
from boxwood.inference.tiles import merge_tiles
from boxwood.models.network import Network
from boxwood.training.examples import Example
from boxwood.training.features import FeatureSource


@torch.no_grad()
def detect(network: Network, source: FeatureSource, tiles: Sequence[Example]) -> Detections:
    """On what `Picture.plain` gives. In float32, as the saved model will."""
    sample = tiles[0].picture.sample
    size = sample.width, sample.height
    by_tile = []
    for tile in tiles:
        found = network.eval().head.detect(source.features([tile], torch.float32))
        boxes, scores, labels = (each.cpu().numpy() for each in found)
        by_tile.append(on_picture(boxes, scores, labels, sample.truth.classes, tile.view, size))
    return merge_tiles([tile.view for tile in tiles], by_tile, size)
