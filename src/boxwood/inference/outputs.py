"""Which pictures a command reads, and where each one's drawing goes without harming another file."""

import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from boxwood.errors import BoxwoodError
from boxwood.files import written_whole
from boxwood.images import find_images

# Every drawing carries this comment. It tells a file that may be replaced from a user's own picture.
SIGNATURE = "Boxes drawn by Boxwood"
DRAWING_SUFFIXES = (".jpg", ".jpeg", ".png")


@dataclass(frozen=True, slots=True)
class Job:
    picture: Path
    drawing: Path | None


def plan_jobs(sources: Sequence[Path], out: Path | None = None) -> list[Job]:
    """One job for each picture in the files and folders given. Refuses before anything is written."""
    homes = _find_pictures(sources, out)
    if out is None:
        return [Job(picture, None) for picture in homes]
    if os.path.lexists(out) and not out.is_dir():
        raise BoxwoodError(f"{out} is not a folder. Give --out a folder, or a new name.")
    drawings = [out / name for name in _distinct_names(homes)]
    inputs = {_identity(picture) for picture in homes} - {None}
    for drawing in drawings:
        if _identity(drawing) in inputs:
            raise BoxwoodError(f"A drawing would replace the input {drawing}. Give --out another folder.")
        if os.path.lexists(drawing) and not is_drawing(drawing):
            raise BoxwoodError(
                f"A drawing would replace {drawing}, which Boxwood did not draw. Give --out another folder."
            )
    return [Job(*pair) for pair in zip(homes, drawings, strict=True)]


def save_drawing(image: Image.Image, path: Path) -> None:
    with written_whole(path) as scratch:
        if path.suffix.lower() == ".png":
            notes = PngInfo()
            notes.add_text("comment", SIGNATURE)
            image.save(scratch, pnginfo=notes, compress_level=1, icc_profile=None, transparency=None)
        else:
            # Full colour resolution keeps thin lines and small text crisp.
            image.save(scratch, comment=SIGNATURE, quality=90, subsampling=0)


def _find_pictures(sources: Sequence[Path], out: Path | None) -> dict[Path, Path]:
    """Each picture once, with the folder that it was found through."""
    found: dict[Path, tuple[Path, Path]] = {}
    for source in sources:
        if not os.path.exists(source):  # noqa: PTH110 (Path.exists raises on a name that is too long)
            raise BoxwoodError(f"{source} does not exist. Give a picture, or a folder of pictures.")
        home, pictures = (source, find_images(source)) if source.is_dir() else (source.parent, [source])
        if out and home == source and lies_in(out, source):
            pictures = [path for path in pictures if not (lies_in(path.parent, out) and is_drawing(path))]
        for picture in pictures:
            found.setdefault(picture.absolute(), (picture, home))
    if not found:
        raise BoxwoodError(
            f"There are no pictures in {', '.join(map(str, sources))}. "
            "Give files such as JPEG, PNG or TIFF, or a folder that holds some."
        )
    return dict(found.values())


def _distinct_names(homes: dict[Path, Path]) -> list[Path]:
    """Paths below the output folder that differ even where letter case does not count."""
    names = [picture.relative_to(home) for picture, home in homes.items()]
    if len(set(names)) < len(names):
        names = [home.resolve().name / name for name, home in zip(names, homes.values(), strict=True)]
    names = [name if name.suffix.lower() in DRAWING_SUFFIXES else Path(f"{name}.jpg") for name in names]
    wanted = {_folded(name) for name in names}
    last_number: dict[str, int] = {}
    for index, name in enumerate(names):
        key = _folded(name)
        if key not in last_number:
            last_number[key] = 1
            continue
        while _folded(names[index]) in wanted:
            last_number[key] += 1
            names[index] = name.with_stem(f"{name.stem}-{last_number[key]}")
    return names


def _folded(name: Path) -> str:
    return unicodedata.normalize("NFC", str(name)).casefold()


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of one file, through links and letter case; None if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def lies_in(path: Path, folder: Path) -> bool:
    """Whether `path`, which need not exist, is the folder or below it."""
    identity, path = _identity(folder), Path(os.path.realpath(path))
    return identity is not None and any(_identity(each) == identity for each in (path, *path.parents))


def is_drawing(path: Path) -> bool:
    try:
        with Image.open(path) as image:
            return image.info.get("comment") in (SIGNATURE, SIGNATURE.encode())
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
