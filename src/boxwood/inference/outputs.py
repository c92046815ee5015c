"""Which files a command reads, and where each one's drawing goes without harming another file."""

import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from boxwood.data.bounds import identity, lies_in
from boxwood.errors import BoxwoodError
from boxwood.files import written_whole
from boxwood.images import IMAGE_SUFFIXES, SIGNATURE, is_drawing, suffix_of, visible_files
from boxwood.inference.video import is_drawn_video

# Marks an output folder. It holds the tables' digests, which tell them from files that a person edited.
RECEIPT_NAME = ".boxwood-tables"
DRAWING_SUFFIXES = (".jpg", ".jpeg", ".png")
VIDEO_SUFFIXES = frozenset(
    f".{name}"
    for name in "mp4 m4v mov 3gp mkv webm avi mpg mpeg ts mts m2ts wmv flv ogv".split()  # noqa: SIM905
)
_SOUGHT = (IMAGE_SUFFIXES | VIDEO_SUFFIXES) - {".ts"}  # in a folder, that is more often TypeScript
# The data sets that `--labels` and `convert` write: a folder of pictures, and what lies beside it.
_LAYOUTS = {"images": ("annotations", "labels", "labels.csv"), "JPEGImages": ("Annotations",)}


@dataclass(frozen=True, slots=True)
class Job:
    source: Path
    drawing: Path | None

    @property
    def is_video(self) -> bool:
        return _is_video(self.source)


def plan_jobs(sources: Sequence[Path], out: Path | None = None) -> list[Job]:
    """One job for each picture and video in the files and folders given. Refuses before any is written."""
    homes = _find_sources(sources, out)
    if out is None:
        return [Job(source, None) for source in homes]
    if os.path.lexists(out) and not out.is_dir():
        raise BoxwoodError(f"{out} is not a folder. Give --out a folder, or a new name.")
    check_outside_data_sets(out)
    drawings = [out / name for name in _distinct_names(homes)]
    inputs = {identity(source) for source in homes} - {None}
    for drawing in drawings:
        if identity(drawing) in inputs:
            raise BoxwoodError(f"A drawing would replace the input {drawing}. Give --out another folder.")
        if os.path.lexists(drawing) and not _is_ours(drawing):
            raise BoxwoodError(
                f"A drawing would replace {drawing}, which Boxwood did not draw. Give --out another folder."
            )
    return [Job(*pair) for pair in zip(homes, drawings, strict=True)]


def check_outside_data_sets(out: Path) -> None:
    """Refuses a data set's own folder and that of its pictures, where drawings could pass for those."""
    real = Path(os.path.realpath(out))
    places = [(real, name) for name in _LAYOUTS] + [
        (each.parent, each.name) for each in (real, *real.parents)
    ]
    for root, pictures in places:
        has_labels = any(os.path.lexists(root / labels) for labels in _LAYOUTS.get(pictures, ()))
        if has_labels and os.path.lexists(root / pictures):
            raise BoxwoodError(f"{out} is in the data set {root}. Give --out a folder outside it.")


def save_drawing(image: Image.Image, path: Path) -> None:
    with written_whole(path) as scratch:
        if path.suffix.lower() == ".png":
            notes = PngInfo()
            notes.add_text("comment", SIGNATURE)
            image.save(scratch, pnginfo=notes, compress_level=1, icc_profile=None, transparency=None)
        else:
            # Full colour resolution keeps thin lines and small text crisp.
            image.save(scratch, comment=SIGNATURE, quality=90, subsampling=0)


def _find_sources(sources: Sequence[Path], out: Path | None) -> dict[Path, Path]:
    """Each file once, with the folder that it was found through."""

    @cache
    def may_hold_drawings(folder: Path) -> bool:
        """Opening every file to ask would hold up a large folder."""
        return bool(out and lies_in(folder, out)) or any(
            os.path.lexists(each / RECEIPT_NAME) for each in (folder, *folder.parents)
        )

    found: dict[Path, tuple[Path, Path]] = {}
    for source in sources:
        if not os.path.exists(source):  # noqa: PTH110 (Path.exists raises on a name that is too long)
            raise BoxwoodError(f"{source} does not exist. Give a picture, a video, or a folder of them.")
        home, files = source.parent, [source]
        if source.is_dir():
            home = source
            files = sorted(Path(file) for file in visible_files(str(source)) if suffix_of(file) in _SOUGHT)
            files = [file for file in files if not (may_hold_drawings(file.parent) and _is_ours(file))]
        for file in files:
            found.setdefault(file.absolute(), (file, home))
    if not found:
        raise BoxwoodError(
            f"There are no pictures or videos in {', '.join(map(str, sources))}, Boxwood's drawings aside. "
            "Give files such as JPEG, PNG or MP4, or a folder that holds some."
        )
    return dict(found.values())


def _distinct_names(homes: dict[Path, Path]) -> list[Path]:
    """Paths below the output folder that differ even where letter case does not count."""
    names = [source.relative_to(home) for source, home in homes.items()]
    if len(set(names)) < len(names):
        names = [home.resolve().name / name for name, home in zip(names, homes.values(), strict=True)]
    names = [_with_written_suffix(name) for name in names]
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


def _with_written_suffix(name: Path) -> Path:
    if name.suffix.lower() in (*DRAWING_SUFFIXES, ".mp4"):
        return name
    return Path(f"{name}.mp4" if _is_video(name) else f"{name}.jpg")


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _is_ours(path: Path) -> bool:
    return is_drawn_video(path) if _is_video(path) else is_drawing(path)
