"""Pictures as a person sees them: upright, 8-bit RGB, by one rule in training and prediction."""

import io
import os
import re
import struct
import sys
import warnings
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, JpegImagePlugin, UnidentifiedImageError

from boxwood.errors import BoxwoodError

ImageSource = str | os.PathLike[str] | Image.Image | NDArray[Any]

IMAGE_SUFFIXES = frozenset(
    f".{name}"
    for name in "jpg jpeg jfif png bmp gif tif tiff webp pgm ppm avif heic heif".split()  # noqa: SIM905
)
MAX_PIXELS = 175_000_000  # just under the count at which Pillow refuses
# Every drawing carries this comment, which tells it from a user's own picture.
SIGNATURE = "Boxes drawn by Boxwood"
_BAND = 2**22  # values converted at a time: a whole deep picture in floats could take gigabytes

# Of all that Pillow can open, these alone: some of the others run outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_JPEG_END, _PNG_END = b"\xff\xd9", b"IEND\xaeB`\x82"
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # not a stuffed byte, a restart or padding
_HEIC_START = re.compile(rb"....ftyp(he[iv][cxms]|m[is]f1)", re.DOTALL)
_SYSTEM_NAMES = {
    "__macosx",
    "__pycache__",
    "$recycle.bin",
    "@eadir",
    "lost+found",
    "system volume information",
}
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


class NoDecoder(BoxwoodError):
    """A picture of a type that needs an extra."""


class Header(NamedTuple):
    width: int  # of the upright picture
    height: int
    orientation: int = 1  # EXIF's; from 5 up, the stored sides are swapped


class PictureLink:
    """The way back to a picture: its path, or a weak reference to one in memory."""

    def __init__(self, source: ImageSource | None = None) -> None:
        self._path = os.path.abspath(source) if isinstance(source, str | os.PathLike) else None
        self._held = weakref.ref(source) if isinstance(source, Image.Image | np.ndarray) else None

    def source(self) -> ImageSource | None:
        return self._held() if self._held else self._path

    def __getstate__(self) -> dict[str, object]:
        """A weak reference cannot go to another process."""
        return {"_path": self._path, "_held": None}


def open_image(source: ImageSource, *, at_least: int | None = None) -> Image.Image:
    """Decode a file, a PIL image or an RGB array.

    With `at_least`, a large JPEG may come back reduced, with both sides still that long: far faster.
    """
    if not isinstance(source, str | os.PathLike | Image.Image):
        return _as_seen(_from_array(np.asarray(source)))
    if isinstance(source, Image.Image):
        with _explained("The PIL image"):
            return _as_seen(source)
    with _explained(source), _open(source) as image:
        if at_least:
            image.draft("RGB", (at_least, at_least))
        return _as_seen(_with_low_bytes(image, source))


def open_preview(path: str | os.PathLike[str]) -> Image.Image:
    """A grey copy, as small and as cheap as the file allows. Fails where `open_image` would."""
    with _explained(path), _open(path) as image:
        if isinstance(image, JpegImagePlugin.JpegImageFile):
            if (small := _cameras_thumbnail(image)) and _is_one_whole_scan(path):
                turn = _UPRIGHT.get(_orientation(image))
                return small if turn is None else small.transpose(turn)
            image.draft("L", (32, 32))  # without its colours
            return _upright(image).convert("L")
    return open_image(path, at_least=32).convert("L")


def read_header(path: str | os.PathLike[str]) -> Header:
    """A picture's size, having made sure that its file is whole. Decodes only where no cheaper test holds."""
    try:
        if header := _plain_jpeg_header(path):
            return header
    except (OSError, struct.error):
        pass  # Pillow says what is wrong
    with _explained(path), _open(path) as image:
        header = _header_of(image)
        if not _ends_properly(image, path):
            image.draft(None, (1, 1))
            image.load()
        return header


def stated_size(path: str | os.PathLike[str]) -> tuple[int, int]:
    """The upright picture's width and height, without decoding or checking the rest of the file."""
    with _explained(path), _open(path) as image:
        return _header_of(image)[:2]


def is_drawing(path: str | os.PathLike[str]) -> bool:
    try:
        with Image.open(path, formats=("JPEG", "PNG")) as image:
            return image.info.get("comment") in (SIGNATURE, SIGNATURE.encode())
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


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
                        # Real folders come off the stack first, so that a link never takes their place.
                        waiting.insert(0 if entry.is_symlink() else len(waiting), entry.path)
        except OSError as error:
            raise BoxwoodError(f"Cannot list {current}: {error.strerror}. Check its permissions.") from error


@contextmanager
def _explained(source: object) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise BoxwoodError(
            f"{source} has more than {MAX_PIXELS // 10**6} megapixels. Cut it into tiles or shrink it."
        ) from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, TypeError, struct.error) as error:
        unknown = isinstance(error, UnidentifiedImageError)
        cause = "empty, or of no known type" if unknown else getattr(error, "strerror", None) or error
        raise BoxwoodError(f"{source} is not a readable picture ({cause}). Replace or remove it.") from error


def _open(path: str | os.PathLike[str]) -> ImageFile.ImageFile:
    try:
        image = Image.open(path, formats=_FORMATS)
    except UnidentifiedImageError:
        with open(path, "rb") as file:
            if not _HEIC_START.match(file.read(12)):
                raise
        try:
            import pillow_heif
        except ImportError as error:
            raise NoDecoder(
                f"{path} is a HEIC picture, which needs the extra `heic`. "
                "Run `pip install pillow-heif`, or save it as a JPEG."
            ) from error
        pillow_heif.register_heif_opener()
        image = Image.open(path, formats=["HEIF"])
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise Image.DecompressionBombError
    return image


def _header_of(image: Image.Image) -> Header:
    orientation, (width, height) = _orientation(image), image.size
    if orientation > 4 and image.format != "TIFF":  # Pillow turns a TIFF itself
        width, height = height, width
    return Header(width, height, orientation)


def _plain_jpeg_header(path: str | os.PathLike[str]) -> Header | None:
    """The size of a whole JPEG with no EXIF, several times as fast as Pillow; None for any other file."""
    file = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        start = os.read(file, 4096)
        os.lseek(file, -2, os.SEEK_END)
        if not start.startswith(b"\xff\xd8") or os.read(file, 2) != _JPEG_END:
            return None
    finally:
        os.close(file)
    at = 2
    while True:
        marker, length, bits, height, width = struct.unpack_from(">HHBHH", start, at)
        if marker in (0xFFC0, 0xFFC2):  # the frame's header, baseline or progressive
            return Header(width, height) if bits == 8 and 0 < width * height <= MAX_PIXELS else None
        if marker not in (0xFFE0, 0xFFDB, 0xFFC4, 0xFFFE):  # JFIF, tables and comments cannot turn it
            return None
        at += 2 + length


def _cameras_thumbnail(image: Image.Image) -> Image.Image | None:
    """The small grey copy in a JPEG's EXIF, unless the picture has since been cropped or resized."""
    try:
        exif = image.getexif()
        shot, small = exif.get_ifd(ExifTags.IFD.Exif), exif.get_ifd(ExifTags.IFD.IFD1)
        if (shot[ExifTags.Base.ExifImageWidth], shot[ExifTags.Base.ExifImageHeight]) != image.size:
            return None
        start = len(b"Exif\0\0") + small[ExifTags.Base.JpegIFOffset]
        thumbnail = Image.open(io.BytesIO(image.info["exif"][start:]), formats=["JPEG"])
        has_bars = abs(thumbnail.width * image.height / (thumbnail.height * image.width) - 1) > 0.02
        return None if has_bars or not 64 <= thumbnail.width <= 1024 else thumbnail.convert("L")
    except (KeyError, OSError, SyntaxError, TypeError, ValueError, struct.error):
        return None


def _is_one_whole_scan(path: str | os.PathLike[str]) -> bool:
    """Whether a JPEG's data runs to its end mark. Only a stray marker or an early end stops the decoder."""
    data, at, marker = Path(path).read_bytes(), 2, 0
    while marker != 0xFFDA and at + 4 <= len(data):  # to the start of the scan
        marker, length = struct.unpack_from(">HH", data, at)
        at += 2 + length
    following = _JPEG_MARKER.search(data, at)
    return following is not None and following[0] == _JPEG_END


def _ends_properly(image: ImageFile.ImageFile, path: str | os.PathLike[str]) -> bool:
    with open(path, "rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - len(_PNG_END)))
        end = file.read()
        if image.format == "BMP":  # which states its own length
            file.seek(2)
            return image.tile[0].offset < int.from_bytes(file.read(4), "little") <= size
    if tags := getattr(image, "tag_v2", None):
        starts, lengths = tags.get(ExifTags.Base.StripOffsets), tags.get(ExifTags.Base.StripByteCounts)
        return bool(starts and lengths) and max(map(sum, zip(starts, lengths, strict=True))) <= size
    if isinstance(image, JpegImagePlugin.JpegImageFile):  # phones append videos and notes of their own
        return end.endswith(_JPEG_END) or _is_one_whole_scan(path)
    # Opening a WebP has already checked its length.
    return image.format == "WEBP" or end == _PNG_END


def _orientation(image: Image.Image) -> int:
    try:
        # The base class's method: PNG's own decodes the whole picture to look for EXIF behind it.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # viewers show a picture with damaged EXIF unturned
        return 1
    return int(orientation) if orientation in _UPRIGHT else 1


def _upright(image: Image.Image) -> Image.Image:
    if image.format == "TIFF":
        image.load()
    turn = _UPRIGHT.get(_orientation(image))
    return image if turn is None else image.transpose(turn)


def _as_seen(given: Image.Image) -> Image.Image:
    image = _upright(given)
    if image.mode.startswith(("I", "F")):
        image = _from_array(np.asarray(image))
    if image.has_transparency_data:
        clear = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", clear.size, "white")
        image.paste(clear, mask=clear)
        return image
    if image.mode != "RGB" or image is given:  # always a picture of its own, by as few copies as may be
        image = image.convert("RGB")
    image.info = {}  # so that a second call does not turn it again
    return image


def _with_low_bytes(image: ImageFile.ImageFile, path: str | os.PathLike[str]) -> Image.Image:
    """Pillow keeps only the high bytes of 16-bit colour, which leaves a 12-bit picture black."""
    if image.mode != "RGB" or not image.tile or "RGB;16" not in str(image.tile[0].args):
        return image
    other_end = {"RGB;16B": "RGB;16L", "RGB;16L": "RGB;16B"}
    other_end["RGB;16N"] = "RGB;16B" if sys.byteorder == "little" else "RGB;16L"

    def swapped(args: Any) -> Any:
        return other_end[args] if isinstance(args, str) else (other_end[args[0]], *args[1:])

    with _open(path) as low:
        low.tile = [tile._replace(args=swapped(tile.args)) for tile in low.tile]
        return Image.fromarray(_to_eight_bits(_joined_bytes(image, low)))


def _joined_bytes(high: Image.Image, low: Image.Image) -> NDArray[np.uint16]:
    """(H, W, 3), upright. Closes each half before it decodes the next, for memory's sake."""
    width, height, _ = _header_of(high)
    pixels = np.zeros((height, width, 3), np.uint16)
    for half in (high, low):
        with closing(half), closing(_upright(half)) as upright:
            for top, band in _bands(pixels):
                band <<= 8
                band |= np.asarray(upright.crop((0, top, width, top + len(band))))
    return pixels


def _bands(pixels: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
    """Views of a few rows each, with the first row's number."""
    rows = max(1, _BAND // pixels[0].size)
    return ((top, pixels[top : top + rows]) for top in range(0, len(pixels), rows))


def _from_array(pixels: NDArray[Any]) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if (
        pixels.ndim < 2
        or pixels.shape[2:] not in ((), (3,), (4,))
        or not pixels.size
        or pixels.dtype.kind not in "buif"
    ):
        raise BoxwoodError(
            f"An array of {pixels.dtype} with shape {pixels.shape} is not a picture. "
            "Give (height, width, 3) RGB."
        )
    return Image.fromarray(pixels if pixels.dtype == np.uint8 else _to_eight_bits(pixels))


def _to_eight_bits(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """White is the top of the smallest usual range that holds every value.

    Values in a narrow band of that range, as thermal cameras give, are stretched over black to white.
    """

    def finite(band: NDArray[Any]) -> NDArray[np.float32]:
        return np.nan_to_num(band.astype(np.float32), copy=False, posinf=0, neginf=0)

    ends = np.array([(values.min(), values.max()) for values in (finite(band) for _, band in _bands(pixels))])
    low, high = float(ends.min()), float(ends.max())
    depths = (1, 8, 10, 12, 14, 16) if pixels.dtype.kind in "bf" else (8, 10, 12, 14, 16)
    black, white = 0.0, next((2.0**bits - 1 for bits in depths if high <= 2**bits - 0.9), high)
    if high > low and (low < -white / 50 or (white > 255 and high - low < white / 8)):
        black, white = low, high
    eight_bits = np.empty(pixels.shape, np.uint8)
    for top, band in _bands(pixels):
        eight_bits[top : top + len(band)] = (
            ((finite(band) - black) * (255 / (white - black))).round().clip(0, 255)
        )
    return eight_bits
