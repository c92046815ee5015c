"""Pictures as a person sees them: upright, 8-bit RGB, by one rule in training and prediction."""

import os
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from PIL import Image, ImageOps

from boxwood.errors import BoxwoodError

ImageSource = str | os.PathLike[str] | Image.Image | NDArray[Any]

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})


def open_image(source: ImageSource, *, at_least: int | None = None) -> Image.Image:
    """Decode a file, a PIL image or an RGB array.

    With `at_least`, a large JPEG may come back reduced, with both sides still that long: far faster.
    """
    if isinstance(source, Image.Image):
        return ImageOps.exif_transpose(source).convert("RGB")
    if not isinstance(source, str | os.PathLike):
        return Image.fromarray(source).convert("RGB")
    try:
        with Image.open(source) as image:
            if at_least:
                image.draft("RGB", (at_least, at_least))
            return open_image(image)
    except OSError as error:
        raise BoxwoodError(f"{source} is not a readable picture ({error}). Replace or remove it.") from error


def find_images(folder: Path) -> list[Path]:
    """Every picture under a folder, in a stable order."""
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
