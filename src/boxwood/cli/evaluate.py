"""`boxwood evaluate`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from boxwood.cli.options import Classes, Data, Format, Json
from boxwood.cli.printing import show


def evaluate(
    data: Data,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="A run folder or model file.")
    ] = None,
    detections: Annotated[
        Path | None,
        Option("--detections", metavar="FILE", help="In place of a model: COCO results, as JSON."),
    ] = None,
    split: Annotated[
        str | None, Option("--split", metavar="NAME", help="Default: test, else validation, else all.")
    ] = None,
    protocol: Annotated[str, Option("--protocol", metavar="NAME", help="coco, voc07 or voc12.")] = "coco",
    iou: Annotated[
        float | None, Option("--iou", metavar="T", help="Score at this one IoU, in place of the protocol's.")
    ] = None,
    out: Annotated[
        Path | None, Option("--out", metavar="DIR", help="Write report.html and metrics.json here.")
    ] = None,
    format: Format = None,
    classes: Classes = None,
    as_json: Json = False,
) -> None:
    """Score a model, or a file of detections, against labels."""
    from boxwood.api.evaluate import evaluate
    from boxwood.report.metrics import table

    scores = evaluate(
        model,
        data,
        detections=detections,
        split=split,
        protocol=protocol,
        iou=iou,
        format=format,
        classes=classes,
        out=out,
    )
    show(json.dumps(scores.to_dict()) if as_json else table(scores))
