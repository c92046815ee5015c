"""`boxwood train`."""

from pathlib import Path
from time import monotonic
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
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out, or extend it.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in --out.")] = False,
    device: Annotated[
        str | None,
        Option("--device", metavar="NAME", help="cpu, cuda, cuda:N or mps. Default: CUDA if there is any."),
    ] = None,
    seed: Annotated[
        int | None, Option("--seed", metavar="N", help="Seeds the hold-out and the learning. Default: 0.")
    ] = None,
    format: Format = None,
    classes: Classes = None,
    as_json: Json = False,
) -> None:
    """Train a detector on labelled pictures."""
    started = monotonic()
    from boxwood.machine import leads
    from boxwood.training.clock import parse_seconds
    from boxwood.training.request import Request, merged_settings
    from boxwood.training.start import start

    request = Request(
        recipe=model,
        settings=merged_settings(parse_settings(settings), size=size, backbone=backbone, prefer=prefer),
        start_from=start_from,
        seconds=None if time is None else parse_seconds(time),
        epochs=epochs,
        train_split=train_split,
        device=device,
        seed=seed,
    )
    record = start(
        request,
        data,
        out,
        format=format,
        classes=classes,
        overwrite=overwrite,
        resume=resume,
        started=started,
        reopens=False,
    )
    if as_json and leads():
        show(record.to_json().decode())
