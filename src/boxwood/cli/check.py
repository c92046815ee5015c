"""`boxwood check`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from boxwood.cli.options import Classes, Data, Format, Json, Settings, parse_settings
from boxwood.cli.printing import show


def check(
    data: Data,
    suspects: Annotated[
        bool, Option("--suspects", help="Also train heads, to find missing and misnamed labels.")
    ] = False,
    out: Annotated[
        Path | None, Option("--out", metavar="PAGE", help="The suspects' page. Default: NAME-suspects.html.")
    ] = None,
    time: Annotated[
        str | None, Option("--time", metavar="TIME", help="End --suspects within this time, such as 90s.")
    ] = None,
    epochs: Annotated[
        int | None, Option("--epochs", metavar="N", help="Of each head, in place of a time. Repeats exactly.")
    ] = None,
    settings: Settings = None,
    device: Annotated[str | None, Option("--device", metavar="NAME", help="As for train.")] = None,
    format: Format = None,
    classes: Classes = None,
    as_json: Json = False,
) -> None:
    """Count what a data set holds, and list what is wrong with it."""
    from boxwood.api.check import check

    findings = check(
        data,
        suspects=suspects,
        out=out,
        time=time,
        epochs=epochs,
        settings=parse_settings(settings),
        device=device,
        format=format,
        classes=classes,
    )
    show(json.dumps(findings.to_dict()) if as_json else str(findings))
