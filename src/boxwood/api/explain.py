"""`boxwood.explain`."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from boxwood.data.classes import ClassChoice
from boxwood.data.reading import read_dataset
from boxwood.inference.outputs import save_drawing
from boxwood.report.explanation import Explained
from boxwood.training.explain_arguments import check_drawing_path, find_sample
from boxwood.training.request import merged_settings


def explain(
    data: str | PathLike[str],
    image: str | PathLike[str],
    *,
    model: str = "auto",
    out: str | PathLike[str] | None = None,
    size: int | None = None,
    backbone: str | None = None,
    settings: Mapping[str, object] | None = None,
    format: str | None = None,
    classes: ClassChoice | None = None,
) -> Explained:
    """What the recipe `model` would learn from one picture of `data`, named by its path or its file name.

    Nothing is trained. `out` is a .png or .jpg file for the drawing, which `.picture()` also gives.
    """
    dataset = read_dataset(data, format=format, classes=classes)
    sample = find_sample(dataset, Path(image))
    if out is not None:
        check_drawing_path(Path(out), Path(data), dataset)

    # Late, so that a mistake above is answered at once.
    from boxwood.training.explaining import explain_sample

    explained = explain_sample(
        dataset, sample, model, merged_settings(settings, size=size, backbone=backbone)
    )
    if out is not None:
        save_drawing(explained.picture(), Path(out))
    return explained
