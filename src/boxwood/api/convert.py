"""`boxwood.convert`."""

from os import PathLike
from pathlib import Path

from boxwood.data.classes import ClassChoice
from boxwood.data.writing import Conversion, convert_dataset


def convert(
    data: str | PathLike[str],
    out: str | PathLike[str],
    *,
    to: str,
    format: str | None = None,
    classes: ClassChoice | None = None,
) -> Conversion:
    """Copy a data set into the new folder `out` as "coco", "voc", "yolo" or "csv".

    The result's `notes` say what that format could not keep.
    """
    return convert_dataset(Path(data), Path(out), to, format, classes)
