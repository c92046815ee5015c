"""The mistakes that `explain` can answer before torch's seconds of importing."""

import os
from pathlib import Path

from boxwood.data.bounds import refuse_inside
from boxwood.data.dataset import Dataset, Sample
from boxwood.errors import BoxwoodError
from boxwood.images import is_drawing
from boxwood.inference.outputs import DRAWING_SUFFIXES


def find_sample(dataset: Dataset, image: Path) -> Sample:
    """The picture at this path, or else the one whose path ends with it, with or without its suffix."""
    wanted = os.path.realpath(image)
    found = [sample for sample in dataset.samples if os.path.realpath(sample.path) == wanted]
    ending = f"/{image.as_posix().casefold()}"
    found = found or [
        sample
        for sample in dataset.samples
        if any(
            path.as_posix().casefold().endswith(ending) for path in (sample.path, sample.path.with_suffix(""))
        )
    ]
    if not found:
        raise BoxwoodError(
            f"{image} is not a picture of {dataset.root}. Give one such as {dataset.samples[0].path}."
        )
    if len(found) > 1:
        raise BoxwoodError(f"{image} could be {found[0].path} or {found[1].path}. Give its whole path.")
    return found[0]


def check_drawing_path(out: Path, data: Path, dataset: Dataset) -> None:
    """Refuses a place inside the data set, and any file but an earlier drawing."""
    if out.suffix.lower() not in DRAWING_SUFFIXES:
        raise BoxwoodError(f"{out} is not a picture's name. Give --out one that ends in .png or .jpg.")
    refuse_inside(out, data, dataset)
    if os.path.lexists(out) and not is_drawing(out):
        raise BoxwoodError(f"{out} exists, and Boxwood did not draw it. Give --out another name.")
