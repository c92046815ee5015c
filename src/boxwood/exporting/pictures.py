"""The labelled pictures that an export is calibrated and checked on."""

from collections.abc import Sequence

import numpy as np

from boxwood.data.dataset import Dataset, Sample
from boxwood.data.splits import screened


def some_of(dataset: Dataset, samples: Sequence[Sample], most: int) -> list[Sample]:
    """A fair draw, the same every time, less any picture that turns out damaged."""
    drawn = [samples[index] for index in np.random.default_rng(0).permutation(len(samples))[:most]]
    sound = set(screened(dataset, drawn)[0].samples)
    return [sample for sample in drawn if sample in sound]
