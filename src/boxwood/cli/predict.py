"""`boxwood predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from boxwood.cli.options import Json
from boxwood.cli.printing import show


def predict(
    sources: Annotated[
        list[Path], Argument(metavar="SOURCE...", help="Pictures, videos, or folders of them.")
    ],
    model: Annotated[
        Path | None,
        Option("--model", metavar="MODEL", help="A run folder or model file. Default: everyday objects."),
    ] = None,
    out: Annotated[
        Path | None, Option("--out", metavar="DIR", help="Write drawings, detections and counts here.")
    ] = None,
    threshold: Annotated[
        float | None,
        Option(
            "--threshold", metavar="T", help="The lowest score to keep, 0 to 1. Default: the model's own."
        ),
    ] = None,
    labels: Annotated[
        str | None,
        Option(
            "--labels",
            metavar="FORMAT",
            help="Make --out a data set to correct or train on, with no drawings: coco, voc, yolo or csv.",
        ),
    ] = None,
    tile: Annotated[
        int | None,
        Option(
            "--tile", metavar="PX", help="Also search tiles of this side; 0 for none. Default: as trained."
        ),
    ] = None,
    device: Annotated[
        str | None,
        Option("--device", metavar="D", help="cpu, cuda or cuda:N. Default: CUDA if onnxruntime has it."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Find objects in pictures and videos."""
    from boxwood.api.load import load
    from boxwood.inference.batches import Writer, run_jobs
    from boxwood.inference.outputs import plan_jobs
    from boxwood.progress import say

    if labels is None:
        jobs = plan_jobs(sources, out)
    else:
        from boxwood.inference.labelling import label_writer, plan_labelling

        jobs = plan_labelling(sources, out, labels := labels.lower())
    detector = load(model, device=device)
    if out:
        from boxwood.training.own_data import refuse_inside_own_data

        refuse_inside_own_data(out, detector.path)
    writer: Writer | None = None
    if out and labels:
        writer = label_writer(out, detector.classes, labels)
    elif out:
        from boxwood.inference.tables import table_writer

        writer = table_writer(out, detector.classes, jobs)
    prints = as_json or out is None
    progress = not (prints and sys.stdout.isatty())
    for prediction in run_jobs(detector, jobs, threshold, tile=tile, writer=writer, progress=progress):
        if prints:
            show(prediction.to_json() if as_json else str(prediction))
    if out and not labels:
        say(f"The drawings, detections and counts are in {out}")
