"""Scoring a network while it trains, and choosing its threshold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from boxwood.data.dataset import Sample
from boxwood.detections import Detections
from boxwood.evaluation.scores import Scores, score
from boxwood.evaluation.threshold import best_threshold
from boxwood.inference.detector import on_picture
from boxwood.inference.tiles import merge_tiles
from boxwood.models.network import Network
from boxwood.training.examples import Example
from boxwood.training.features import FeatureSource


@dataclass(frozen=True)
class Validation:
    scores: Scores
    samples: list[Sample]
    found: list[Detections]

    def threshold(self, default: float) -> float:
        truths = [sample.truth for sample in self.samples]
        return round(best_threshold(truths, self.found, default=default), 3)


def validate(
    network: Network,
    source: FeatureSource,
    pictures: Sequence[Sequence[Example]],
    in_time: Callable[[], bool],
) -> Validation | None:
    """On the first picture, and as many more as time allows. None where they hold nothing to find."""
    samples, found = [], []
    for tiles in pictures:
        samples.append(tiles[0].picture.sample)
        found.append(detect(network, source, tiles))
        if not in_time():
            break
    scores = score([sample.truth for sample in samples], found) if samples else None
    return Validation(scores, samples, found) if scores and scores.objects else None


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
