"""The labelled pictures that an export is calibrated and checked on."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from boxwood.data.dataset import Dataset, Sample
from boxwood.data.splits import screened
from boxwood.training.record import METRICS_NAME
from boxwood.training.request import DataChoice


class _Metrics(msgspec.Struct):
    data: DataChoice


def data_of_run(model: Path) -> DataChoice | None:
    """What the run beside a model file was trained on. None for a model that has left its run folder."""
    try:
        return msgspec.json.decode(model.with_name(METRICS_NAME).read_bytes(), type=_Metrics).data
    except (OSError, msgspec.DecodeError):
        return None


def some_of(dataset: Dataset, samples: Sequence[Sample], most: int) -> list[Sample]:
    """A fair draw, the same every time, less any picture that turns out damaged."""
    drawn = [samples[index] for index in np.random.default_rng(0).permutation(len(samples))[:most]]
    sound = set(screened(dataset, drawn)[0].samples)
    return [sample for sample in drawn if sample in sound]
