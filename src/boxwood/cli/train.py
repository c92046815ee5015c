"""`boxwood train`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from boxwood.cli.options import Backbone, Classes, Data, Format, Json, Settings, Size, parse_settings
from boxwood.cli.printing import show


def train(
    data: Data,
    out: Annotated[
        Path | None, Option("--out", metavar="RUN", help="The run's folder. Default: a new one under runs/.")
    ] = None,
    model: Annotated[
        str | None, Option("--model", metavar="RECIPE", help="auto (the default), or a published detector.")
    ] = None,
    time: Annotated[
        str | None, Option("--time", metavar="TIME", help="End within this time, such as 90s or 5m.")
    ] = None,
    epochs: Annotated[
        int | None, Option("--epochs", metavar="N", help="In place of a time. Repeats exactly with --seed.")
    ] = None,
    size: Size = None,
    backbone: Backbone = None,
    train_split: Annotated[
        str | None, Option("--train-split", metavar="NAME", help="The split to learn from.")
    ] = None,
    prefer: Annotated[
        str | None, Option("--prefer", metavar="GOAL", help="accuracy (the default), or speed of prediction.")
    ] = None,
    settings: Settings = None,
    start_from: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Start from an earlier model, or from `scratch`.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in --out.")] = False,
    device: Annotated[str, Option("--device", metavar="NAME", help="The torch device that learns.")] = "cpu",
    seed: Annotated[int, Option("--seed", metavar="N", help="Seeds the hold-out and the learning.")] = 0,
    format: Format = None,
    classes: Classes = None,
    as_json: Json = False,
) -> None:
    """Train a detector on labelled pictures."""
    from boxwood.api.train import train
    from boxwood.training.record import METRICS_NAME

    detector = train(
        data,
        out=out,
        model=model,
        time=time,
        epochs=epochs,
        size=size,
        backbone=backbone,
        train_split=train_split,
        prefer=prefer,
        settings=parse_settings(settings),
        start_from=start_from,
        overwrite=overwrite,
        device=device,
        seed=seed,
        format=format,
        classes=classes,
    )
    if as_json:
        show(json.dumps(json.loads(detector.path.with_name(METRICS_NAME).read_bytes())))
