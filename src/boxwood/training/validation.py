"""Scoring a network while it trains, and choosing its threshold."""

from collections.abc import Sequence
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
    pictures: int
    threshold: float


def validate(network: Network, source: FeatureSource, examples: Sequence[Example]) -> Validation | None:
    """None where there is nothing to find."""
    truths = [example.picture.sample.truth for example in examples]
    if not any(truths):
        return None
    found = [detect(network, source, example) for example in examples]
    return Validation(score(truths, found), len(examples), round(best_threshold(truths, found), 3))


@torch.no_grad()
def detect(network: Network, source: FeatureSource, example: Example) -> Detections:
    """In float32, as the saved model will."""
    sample = example.picture.sample
    found = network.eval().head.detect(source.features([example], torch.float32))
    boxes, scores, labels = (each.cpu().numpy() for each in found)
    return on_picture(
        boxes, scores, labels, sample.truth.classes, example.view, (sample.width, sample.height)
    )
