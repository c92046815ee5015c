"""Which places belong to a data set, so that no command writes there."""

import os
from collections.abc import Callable
from pathlib import Path

from boxwood.data.dataset import Dataset
from boxwood.errors import BoxwoodError


def in_data_set(path: Path, data: Path, dataset: Dataset | None = None) -> bool:
    """Whether a path, which need not exist, lies in what the user gave as DATA or among its pictures.

    Before the data set is read, DATA alone can be judged.
    """
    # A label file may lie in a project's top folder, so what is below that folder is not the data set's.
    if os.path.isfile(data) and identity(path) == identity(data.parent):
        return True
    return any(map(_holds(path), [data, *(_picture_folders(dataset) if dataset else ())]))


def refuse_inside(out: Path, data: Path, dataset: Dataset | None = None) -> None:
    if in_data_set(out, data, dataset):
        raise BoxwoodError(
            f"{out} is inside the data set {data}, where Boxwood never writes. Give a place outside it."
        )


def lies_in(path: Path, folder: Path) -> bool:
    """Whether `path`, which need not exist, is the folder or below it."""
    return _holds(path)(folder)


def identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of one file, through links and letter case; None if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _holds(path: Path) -> Callable[[Path], bool]:
    real = Path(os.path.realpath(path))
    above = {identity(each) for each in (real, *real.parents)} - {None}
    return lambda folder: identity(folder) in above


def _picture_folders(dataset: Dataset) -> set[Path]:
    """Where the pictures lie, and the folder that joins those unless it also holds the labels."""
    folders = {sample.path.parent for sample in dataset.samples if os.path.isfile(sample.path)}
    if len({folder.anchor for folder in folders}) == 1:
        common = Path(os.path.commonpath(folders))
        if not lies_in(dataset.root, common):
            folders.add(common)
    return folders
