"""Choosing how much of a model can be in integers, and measuring what that costs and saves."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import median

import numpy as np

from boxwood.data.dataset import Dataset, Sample
from boxwood.data.splits import evaluation_split, training_pictures
from boxwood.detections import Detections
from boxwood.errors import BoxwoodError
from boxwood.evaluation.running import predict_samples
from boxwood.evaluation.scores import score
from boxwood.exporting.int8 import Calibration
from boxwood.exporting.outcome import Int8Outcome
from boxwood.exporting.pictures import some_of
from boxwood.inference.detector import Detector
from boxwood.inference.model_file import SavedModel, as_onnx, digest_of
from boxwood.inference.runtime import Weights
from boxwood.progress import say

CALIBRATION_PICTURES, TUNING_PICTURES, SCORED_PICTURES, TIMED_PICTURES = 32, 100, 300, 12
MOST_LOSS = 0.005  # of AP on the tuning pictures: half of what is promised, since others will differ
PROMISED_LOSS = 0.01
DRAWS, DRAWN_PICTURES = 40, 40
SHARES = (1, 0.8, 0.6, 0.4, 0.2, 0.1)  # of the heavy layers


def write_int8(model: SavedModel, source: Detector, dataset: Dataset, path: Path) -> Int8Outcome:
    """Layers are chosen on training pictures. The split that `evaluate` would take only gives the figures."""
    if any(node.op_type == "QuantizeLinear" for node in model.graph.graph.node):
        raise BoxwoodError(f"{source.path} is in int8 already. Give the run folder that it came from.")
    tuning = some_of(dataset, training_pictures(dataset, None)[1], TUNING_PICTURES)
    expected = predict_samples(source, tuning)
    if not tuning or _ap(tuning, expected) <= 2 * PROMISED_LOSS:
        raise BoxwoodError(
            f"{source.path} finds next to nothing among the training pictures of {dataset.root}, so they "
            "cannot show what int8 loses. Give --data with the model's own classes, or leave out --int8."
        )
    calibration = Calibration(model, _inputs(source, tuning[:CALIBRATION_PICTURES]))
    heavy = calibration.layers
    for count in sorted({math.ceil(share * len(heavy)) for share in SHARES} - {0}, reverse=True):
        path.write_bytes(as_onnx(calibration.model_with(heavy[:count])))
        exported = Detector(path, "cpu")
        loss, unlucky_loss = _losses(tuning, expected, predict_samples(exported, tuning))
        say(
            f"With {count} of {len(heavy)} heavy layers in int8, AP changes by {-100 * loss:+.1f}, and by "
            f"{-100 * unlucky_loss:+.1f} on an unlucky draw of {DRAWN_PICTURES} pictures."
        )
        if loss <= MOST_LOSS and unlucky_loss <= PROMISED_LOSS:
            break
    else:
        raise BoxwoodError(f"{source.path} has no part that int8 can take without loss. Leave out --int8.")

    split, in_split = evaluation_split(dataset, None)
    samples = some_of(dataset, in_split, SCORED_PICTURES)
    before, after = (_ap(samples, predict_samples(each, samples)) for each in (source, exported))
    if before - after > PROMISED_LOSS:
        say(f"On {split}, int8 loses more than 1 AP. Leave out --int8 unless you can spare that.")
    return Int8Outcome(
        count,
        len(heavy),
        split,
        len(samples),
        sum(digest_of(sample.path) in model.learnt for sample in samples),
        len({*samples} & {*tuning}),
        before,
        after,
        *_milliseconds([source, exported], tuning[:TIMED_PICTURES]),
    )


def _ap(samples: Sequence[Sample], found: Sequence[Detections]) -> float:
    return score([sample.truth for sample in samples], found).ap


def _losses(
    samples: Sequence[Sample], before: Sequence[Detections], after: Sequence[Detections]
) -> tuple[float, float]:
    """Of AP: on all the pictures, and what 19 in 20 small test sets drawn from them would stay under.

    Rounding may move boxes so that gains and losses cancel here, and yet not on a user's few pictures.
    """

    def loss(rows: Iterable[int]) -> float:
        drawn, first, second = zip(*((samples[row], before[row], after[row]) for row in rows), strict=True)
        return _ap(drawn, first) - _ap(drawn, second)

    draws = np.random.default_rng(0).integers(len(samples), size=(DRAWS, DRAWN_PICTURES))
    return loss(range(len(samples))), float(np.quantile([loss(rows) for rows in draws], 0.95))


def _inputs(detector: Detector, samples: Sequence[Sample]) -> Iterator[Weights]:
    for sample in samples:
        yield from detector.network_inputs(sample.path)


def _milliseconds(detectors: Sequence[Detector], samples: Sequence[Sample]) -> list[float]:
    """They take turns, so that a busy machine slows each alike."""

    def timed(detector: Detector, sample: Sample) -> float:
        start = time.perf_counter()
        detector.predict(sample.path)
        return 1000 * (time.perf_counter() - start)

    turns = [[timed(detector, sample) for detector in detectors] for sample in samples]
    return [median(times) for times in zip(*turns, strict=True)]
