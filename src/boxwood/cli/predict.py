"""`boxwood predict`."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from boxwood.cli.options import Json
from boxwood.cli.printing import show


def predict(
    sources: Annotated[list[Path], Argument(metavar="SOURCE...", help="Pictures, or folders of pictures.")],
    model: Annotated[
        Path | None,
        Option("--model", metavar="MODEL", help="A run folder or model file. Default: everyday objects."),
    ] = None,
    out: Annotated[
        Path | None, Option("--out", metavar="DIR", help="Write the pictures here, with their boxes drawn.")
    ] = None,
    threshold: Annotated[
        float | None,
        Option(
            "--threshold", metavar="T", help="The lowest score to keep, 0 to 1. Default: the model's own."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Find objects in pictures."""
    from boxwood.api.load import load
    from boxwood.inference.batches import run_jobs
    from boxwood.inference.outputs import plan_jobs
    from boxwood.progress import say

    jobs = plan_jobs(sources, out)
    prints = as_json or out is None
    for prediction in run_jobs(load(model), jobs, threshold, progress=not (prints and sys.stdout.isatty())):
        if prints:
            show(json.dumps(prediction.to_dict()) if as_json else str(prediction))
    if out:
        say(f"The pictures with their boxes are in {out}")
