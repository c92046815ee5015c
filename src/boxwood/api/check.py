"""`boxwood.check`."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Literal, overload

from boxwood.data.checks import Findings, check_dataset
from boxwood.data.classes import ClassChoice
from boxwood.data.reading import read_dataset
from boxwood.errors import BoxwoodError

if TYPE_CHECKING:
    from boxwood.suspects.findings import SuspectFindings


@overload
def check(
    data: str | PathLike[str],
    *,
    suspects: Literal[True],
    out: str | PathLike[str] | None = None,
    time: str | float | None = None,
    epochs: int | None = None,
    settings: Mapping[str, object] | None = None,
    device: str | None = None,
    format: str | None = None,
    classes: ClassChoice | None = None,
) -> "SuspectFindings": ...
@overload
def check(
    data: str | PathLike[str],
    *,
    suspects: bool = False,
    out: str | PathLike[str] | None = None,
    time: str | float | None = None,
    epochs: int | None = None,
    settings: Mapping[str, object] | None = None,
    device: str | None = None,
    format: str | None = None,
    classes: ClassChoice | None = None,
) -> Findings: ...
def check(
    data: str | PathLike[str],
    *,
    suspects: bool = False,
    out: str | PathLike[str] | None = None,
    time: str | float | None = None,
    epochs: int | None = None,
    settings: Mapping[str, object] | None = None,
    device: str | None = None,
    format: str | None = None,
    classes: ClassChoice | None = None,
) -> Findings:
    """Count what a data set holds, and find what is wrong with it. Print the result for a report.

    With `suspects`, heads are trained to find missing and misnamed labels, which the result's `suspects`
    lists and the HTML file `out` shows. `time`, `epochs`, `settings` and `device` are as for `train`.
    """
    started = monotonic()
    if not suspects:
        if settings or any(option is not None for option in (out, time, epochs, device)):
            raise BoxwoodError("--out, --time, --epochs, --set and --device need --suspects. Add it.")
        return check_dataset(read_dataset(data, format=format, classes=classes, need_images=None))

    from boxwood.suspects.search import SETTINGS, search
    from boxwood.training.clock import parse_seconds
    from boxwood.training.request import Request, merged_settings

    seconds = None if time is None else parse_seconds(time)
    request = Request(
        settings=SETTINGS | merged_settings(settings), seconds=seconds, epochs=epochs, device=device
    ).with_paths_settled()
    page = None if out is None else Path(out)
    return search(request, Path(data), page, format=format, classes=classes, started=started)
