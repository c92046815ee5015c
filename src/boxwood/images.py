"""Pictures as a person sees them: upright, 8-bit RGB, by one rule in training and prediction."""

import os
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from boxwood.errors import BoxwoodError

ImageSource = str | os.PathLike[str] | Image.Image | NDArray[Any]

_HEIF_SUFFIXES = (".heic", ".heif")
_OTHER_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".gif")
IMAGE_SUFFIXES = frozenset({*_OTHER_SUFFIXES, ".pgm", ".ppm", *_HEIF_SUFFIXES})
MAX_PIXELS = 175_000_000  # just under the count at which Pillow refuses

_SYSTEM_NAMES = {"__macosx", "__pycache__", "$recycle.bin", "@eadir", "system volume information"}
_UPRIGHT = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# MAX_PIXELS takes the place of Pillow's warning, which a 100-megapixel camera sets off.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class Header(NamedTuple):
    width: int  # of the upright picture
    height: int
    orientation: int = 1  # EXIF's; from 5 up, the stored sides are swapped


def open_image(source: ImageSource, *, at_least: int | None = None) -> Image.Image:
    """Decode a file, a PIL image or an RGB array.

    With `at_least`, a large JPEG may come back reduced, with both sides still that long: far faster.
    """
    if isinstance(source, Image.Image):
        return _as_seen(source)
    if not isinstance(source, str | os.PathLike):
        return _as_seen(Image.fromarray(source))
    with _opened(source) as image:
        if at_least:
            image.draft("RGB", (at_least, at_least))
        return _as_seen(image)


def read_header(path: str | os.PathLike[str]) -> Header:
    """A picture's size, having made sure that the file is whole."""
    with _opened(path) as image:
        orientation = _orientation(image)
        width, height = image.size
        return Header(height, width, orientation) if orientation > 4 else Header(width, height, orientation)


def find_images(folder: Path) -> list[Path]:
    """Every picture under a folder, in a stable order."""
    return sorted(Path(path) for path in visible_files(str(folder)) if suffix_of(path) in IMAGE_SUFFIXES)


def suffix_of(path: str) -> str:
    return path[path.rfind(".") :].lower()


def visible_files(folder: str, *, deep: bool = True) -> Iterator[str]:
    """The files that a person would see under a folder. Links are followed, each folder once."""
    waiting, seen = [folder], set()
    while waiting:
        current = waiting.pop()
        if (real := os.path.realpath(current)) in seen:
            continue
        seen.add(real)
        try:
            with os.scandir(current) as entries:
                for entry in entries:
                    if entry.name.startswith((".", "~$")):
                        continue
                    if entry.is_file():
                        yield entry.path
                    elif deep and entry.is_dir() and entry.name.lower() not in _SYSTEM_NAMES:
                        waiting.append(entry.path)
        except OSError as error:
            raise BoxwoodError(f"Cannot list {current}: {error.strerror}. Check its permissions.") from error


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise BoxwoodError(
            f"{path} has more than {MAX_PIXELS // 10**6} megapixels. Cut it into tiles or shrink it."
        ) from error
    except (OSError, SyntaxError, ValueError, EOFError, struct.error) as error:
        cause = "it is empty or of no known type" if isinstance(error, UnidentifiedImageError) else error
        raise BoxwoodError(f"{path} is not a readable picture ({cause}). Replace or remove it.") from error


def _orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return orientation if orientation in _UPRIGHT else 1


def _as_seen(image: Image.Image) -> Image.Image:
    image.load()
    turn = _UPRIGHT.get(_orientation(image))
    image = (image if turn is None else image.transpose(turn)).convert("RGB")
    image.info = {}  # so that a second call does not turn it again
    return image
