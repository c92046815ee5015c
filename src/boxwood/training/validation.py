"""Scoring a network while it trains, and choosing its threshold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from boxwood.detections import Detections
from boxwood.evaluation.scores import Scores, score
from boxwood.evaluation.threshold import best_threshold
from boxwood.inference.detector import on_picture
from boxwood.models.network import Network
from boxwood.training.examples import Example
from boxwood.training.features import FeatureSource


@dataclass(frozen=True)
class Validation:
    scores: Scores
    truths: list[Detections]
    found: list[Detections]

    def threshold(self, default: float) -> float:
        return round(best_threshold(self.truths, self.found, default=default), 3)


def validate(
    network: Network, source: FeatureSource, examples: Sequence[Example], in_time: Callable[[], bool]
) -> Validation | None:
    """On the first example, and as many more as time allows. None where they hold nothing to find."""
    truths, found = [], []
    for example in examples:
        truths.append(example.picture.sample.truth)
        found.append(detect(network, source, example))
        if not in_time():
            break
    scores = score(truths, found) if truths else None
    return Validation(scores, truths, found) if scores and scores.objects else None


@torch.no_grad()
def detect(network: Network, source: FeatureSource, example: Example) -> Detections:
    """In float32, as the saved model will."""
    sample = example.picture.sample
    found = network.eval().head.detect(source.features([example], torch.float32))
    boxes, scores, labels = (each.cpu().numpy() for each in found)
    return on_picture(
        boxes, scores, labels, sample.truth.classes, example.view, (sample.width, sample.height)
    )
