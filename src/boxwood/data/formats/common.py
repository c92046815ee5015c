"""What several formats' readers and writers share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boxwood.data.dataset import Dataset, Sample
from boxwood.data.folder import Unreadable
from boxwood.errors import BoxwoodError


class Row(NamedTuple):
    name: str
    label: int
    corners: list[float]
    difficult: bool
    crowd: bool
    area: float | None


@contextmanager
def whole_file(file: str, format: str) -> Iterator[None]:
    """Stop at a broken file that holds many pictures' labels: too much would be missing without it."""
    try:
        yield
    except Unreadable as error:
        raise BoxwoodError(f"Cannot read {file} as {format}: {error}. Mend it or export it again.") from error


def rows_of(sample: Sample) -> Iterator[Row]:
    truth = sample.truth
    optional = [
        [default] * len(truth) if values is None else values.tolist()
        for values, default in ((truth.difficult, False), (truth.crowd, False), (truth.areas, None))
    ]
    for label, *rest in zip(truth.labels.tolist(), truth.boxes.tolist(), *optional, strict=True):
        yield Row(truth.classes[label], label, *rest)


def lost(dataset: Dataset, column: str, fate: str) -> list[str]:
    """A line on the boxes with a `Detections` column that a format cannot hold, if there are any."""
    columns = (getattr(sample.truth, column) for sample in dataset.samples)
    count = sum(int(np.count_nonzero(values)) for values in columns if values is not None)
    return [f"{fate} ({count:,})"] if count else []


def lost_classes(dataset: Dataset) -> list[str]:
    """For a format with no list of classes."""
    used = {label for sample in dataset.samples for label in sample.truth.labels.tolist()}
    unused = [name for label, name in enumerate(dataset.classes) if label not in used]
    return [f"classes without a box are left out: {', '.join(unused)}"] if unused else []


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
