"""Proposals from the user's own file: JSON or NumPy's .npz, from each picture's name to its boxes.

A model keeps only the file's name. The file is looked for in the picture's folder, in each folder above
it, and last in the current one, so a model and a data set can move to another machine.
"""

import json
import os
from functools import lru_cache
from pathlib import Path
from threading import Lock
from zipfile import BadZipFile

import numpy as np

from boxwood.boxes import Floats, sides
from boxwood.errors import BoxwoodError
from boxwood.images import ImageSource

MOST_BOXES = 20_000  # a picture: ten times what selective search gives
EXAMPLE = '{"cat.jpg": [[x1, y1, x2, y2], ...], ...}'

_reading = Lock()  # so that many threads do not each read a large file


def listed_boxes(name: str, source: ImageSource) -> Floats:
    """(R, 4) boxes that the file called `name` lists for a picture."""
    if not isinstance(source, str | os.PathLike):
        raise BoxwoodError(
            f"This model looks its proposals up by file name in {name}, and this picture has no file. "
            "Give its path, or give its boxes: predict(picture, proposals=boxes)."
        )
    picture = Path(os.path.abspath(source))  # noqa: PTH100 (resolve() would follow links out of the data set)
    file = _nearest(name, picture)
    if file is None:
        raise BoxwoodError(
            f"The proposals for {source} should be in a file called {name}, and there is none. "
            "Put it in the picture's folder, a folder above that, or the current folder."
        )
    with _reading:
        listed = _read(file, file.stat().st_mtime_ns)
    # The longest match wins, so that train/1.jpg and test/1.jpg can be told apart.
    for start in range(len(picture.parts)):
        tail = Path(*picture.parts[start:])
        for key in (tail.as_posix(), tail.as_posix().removesuffix(tail.suffix)):
            if key in listed:
                return listed[key]
    raise BoxwoodError(f"{file} lists no proposals for {picture.name}. Add them, as in {EXAMPLE}.")


def portable_name(given: str, picture: Path) -> str:
    """The bare name of the file that the user gave, once it is sure that this name finds it again."""
    file = Path(given).expanduser()
    found = _nearest(file.name, picture.absolute())
    if not file.is_file():
        if found is None or given != file.name:
            raise BoxwoodError(f"There is no file of proposals at {given}. Check the path.")
    elif found is None or not found.samefile(file):
        raise BoxwoodError(
            f"A model keeps only the name of {given}, and from {picture.parent} that name finds "
            f"{found or 'nothing'}. Put the file, or a link to it, in the pictures' folder, a folder above "
            "that, or the current folder, with no nearer file of the same name."
        )
    return file.name


def _nearest(name: str, picture: Path) -> Path | None:
    places = (folder / name for folder in (*picture.parents, Path.cwd()))
    return next((place for place in places if place.is_file()), None)


@lru_cache(maxsize=4)
def _read(file: Path, modified: int) -> dict[str, Floats]:
    try:
        if file.suffix.lower() == ".npz":
            with np.load(file) as archive:
                listed = dict(archive)
        else:
            listed = json.loads(file.read_bytes())
        entries = listed.items()
    except (OSError, ValueError, EOFError, AttributeError, BadZipFile) as error:
        raise BoxwoodError(
            f"Cannot read proposals from {file} ({error}). It should be JSON like {EXAMPLE}, "
            "or an .npz with one array for each picture."
        ) from error
    return {
        Path(key.replace("\\", "/")).as_posix(): checked_boxes(rows, f"{file}: the proposals for {key}")
        for key, rows in entries
    }


def checked_boxes(rows: object, subject: str) -> Floats:
    """What a user gave as one picture's proposals -> (R, 4). `subject` begins a message about them."""
    malformed = f"{subject} are not rows of four numbers. Give each as [x1, y1, x2, y2], in pixels."
    try:
        boxes = np.array(rows, dtype=float)
    except (ValueError, TypeError) as error:
        raise BoxwoodError(malformed) from error
    if boxes.size == 0:
        return np.zeros((0, 4))
    if boxes.ndim != 2 or boxes.shape[1] != 4 or not np.isfinite(boxes).all():
        raise BoxwoodError(malformed)
    if (sides(boxes) < 0).any():
        raise BoxwoodError(f"{subject} end before they begin. Give corners, not widths: [x1, y1, x2, y2].")
    if len(boxes) > MOST_BOXES:
        raise BoxwoodError(f"{subject} number {len(boxes):,}. Keep the best {MOST_BOXES:,} or fewer.")
    return boxes
