"""`boxwood.check`."""

from os import PathLike

from boxwood.data.checks import Findings, check_dataset
from boxwood.data.classes import ClassChoice
from boxwood.data.reading import read_dataset


def check(
    data: str | PathLike[str], *, format: str | None = None, classes: ClassChoice | None = None
) -> Findings:
    """Count what a data set holds, and find what is wrong with it. Print the result for a report."""
    return check_dataset(read_dataset(data, format=format, classes=classes, need_images=None))
