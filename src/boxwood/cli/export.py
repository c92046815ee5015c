"""`boxwood export`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from boxwood.cli.options import Classes, Format, Json
from boxwood.cli.printing import show


def export(
    model: Annotated[Path, Argument(metavar="MODEL", help="A run folder or model file.")],
    out: Annotated[Path, Argument(metavar="OUT.onnx", help="The file to write.")],
    int8: Annotated[
        bool, Option("--int8", help="Put heavy layers in 8-bit integers, as far as accuracy allows.")
    ] = False,
    data: Annotated[
        Path | None,
        Option("--data", metavar="DATA", help="Pictures to calibrate and check on. Default: the run's own."),
    ] = None,
    format: Format = None,
    classes: Classes = None,
    as_json: Json = False,
) -> None:
    """Write a model as one ONNX file, and check it."""
    from boxwood.api.export import export

    outcome = export(model, out, int8=int8, data=data, format=format, classes=classes)
    show(json.dumps(outcome.to_dict()) if as_json else str(outcome))
