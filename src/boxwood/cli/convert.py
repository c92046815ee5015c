"""`boxwood convert`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from boxwood.cli.options import Classes, Data, Format, Json
from boxwood.cli.printing import show


def convert(
    data: Data,
    out: Annotated[Path, Argument(metavar="OUT", help="A new or empty folder.")],
    to: Annotated[str, Option("--to", metavar="NAME", help="coco, voc, yolo or csv.")],
    format: Format = None,
    classes: Classes = None,
    as_json: Json = False,
) -> None:
    """Copy a data set into another label format."""
    from boxwood.api.convert import convert

    conversion = convert(data, out, to=to, format=format, classes=classes)
    show(json.dumps(conversion.to_dict()) if as_json else str(conversion))
