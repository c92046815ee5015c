"""`boxwood explain`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from boxwood.cli.options import Backbone, Classes, Data, Format, Json, Settings, Size, parse_settings
from boxwood.cli.printing import show


def explain(
    data: Data,
    image: Annotated[Path, Argument(metavar="IMAGE", help="One of its pictures: a path, or a file name.")],
    model: Annotated[str, Option("--model", metavar="RECIPE", help="The recipe to explain.")] = "auto",
    out: Annotated[Path | None, Option("--out", metavar="PNG", help="Write the drawing here.")] = None,
    size: Size = None,
    backbone: Backbone = None,
    settings: Settings = None,
    format: Format = None,
    classes: Classes = None,
    as_json: Json = False,
) -> None:
    """Show which boxes a recipe matches to a picture's objects. Trains nothing."""
    from boxwood.api.explain import explain

    explained = explain(
        data,
        image,
        model=model,
        out=out,
        size=size,
        backbone=backbone,
        settings=parse_settings(settings),
        format=format,
        classes=classes,
    )
    show(json.dumps(explained.to_dict()) if as_json else str(explained))
