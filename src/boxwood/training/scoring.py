"""Sharing validation among processes. Its detections are bytes, to pass between them and into checkpoints."""

import time
from collections.abc import Sequence

import numpy as np

from boxwood.data.dataset import Sample
from boxwood.detections import Detections
from boxwood.models import team
from boxwood.training.loop import Learner
from boxwood.training.preparation import Preparation
from boxwood.training.validation import detect


def detect_on(
    samples: Sequence[Sample], learner: Learner, preparation: Preparation, seconds: float
) -> dict[int, bytes]:
    """On the first sample and as many more as time allows: (D, 6) boxes, scores and labels, by place."""
    meter, own = preparation.meter, {}
    deadline, report = meter.clock.spent() + seconds, meter.phase()
    for at in range(team.rank(), len(samples), team.size()):
        began = meter.clock.spent()
        found = detect(
            learner.network, learner.source, preparation.picture(samples[at]).plain(learner.recipe)
        )
        assert found.scores is not None
        own[at] = np.column_stack([found.boxes, found.scores, found.labels]).astype(float).tobytes()
        report("validating", (at + 1) / len(samples))
        took = meter.clock.spent() - began  # seconds, for a picture of many tiles
        if meter.clock.spent() + took > deadline or meter.stopped():
            break
    parts = [team.told(own, dict[int, bytes], by=rank) for rank in range(team.size())]
    return dict(sorted(item for part in parts for item in part.items()))


def seconds_to_detect(sample: Sample, learner: Learner, preparation: Preparation) -> float:
    """As if on all its tiles, from the first alone."""
    tiles = preparation.picture(sample).plain(learner.recipe)
    detect(learner.network, learner.source, tiles[:1])  # the first call also prepares the kernels
    start = time.monotonic()
    detect(learner.network, learner.source, tiles[:1])
    return (time.monotonic() - start) * len(tiles)


def unpacked(found: bytes, classes: tuple[str, ...]) -> Detections:
    table = np.frombuffer(found).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 5].astype(np.int64), classes, table[:, 4])
