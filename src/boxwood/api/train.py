"""`boxwood.train`."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from boxwood.data.classes import ClassChoice
from boxwood.training.clock import parse_seconds
from boxwood.training.request import Request, merged_settings
from boxwood.training.start import start

if TYPE_CHECKING:
    from boxwood.inference.detector import Detector


def train(
    data: str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    model: str | None = None,
    time: str | float | None = None,
    epochs: int | None = None,
    size: int | None = None,
    backbone: str | None = None,
    train_split: str | None = None,
    prefer: str | None = None,
    settings: Mapping[str, object] | None = None,
    start_from: str | PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    seed: int | None = None,
    format: str | None = None,
    classes: ClassChoice | None = None,
) -> "Detector":
    """Train a detector on a labelled folder or annotation file, and save it in the run folder `out`.

    `time` is seconds, or text such as "90s" or "2m". `model` names a recipe and `settings` changes its
    values. `start_from` is an earlier model, or "scratch" for an untrained head. `resume` continues the run
    in `out`, or extends it if it has finished. `device` is CUDA where there is any, and `seed` is 0.
    """
    started = monotonic()
    request = Request(
        recipe=model,
        settings=merged_settings(settings, size=size, backbone=backbone, prefer=prefer),
        start_from=None if start_from is None else str(start_from),
        seconds=None if time is None else parse_seconds(time),
        epochs=epochs,
        train_split=train_split,
        device=device,
        seed=seed,
    )
    folder = None if out is None else Path(out)
    record = start(
        request,
        Path(data),
        folder,
        format=format,
        classes=classes,
        overwrite=overwrite,
        resume=resume,
        started=started,
        reopens=True,
    )

    from boxwood.api.load import load  # late, so that a mistake above is answered at once

    return load(record.run)
