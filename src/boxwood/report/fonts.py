"""Finding a font that can write a class's name, in whatever script."""

from functools import cache, lru_cache

from PIL import ImageFont

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

# Pillow's own font has little beyond ASCII. It looks these up in the system's font folders.
SYSTEM_FONTS = (
    # Linux
    "DejaVuSans.ttf",
    "NotoSans-Regular.ttf",
    "NotoSansCJK-Regular.ttc",
    "wqy-microhei.ttc",
    "DroidSansFallbackFull.ttf",
    "NotoSansDevanagari-Regular.ttf",
    "NotoSansThai-Regular.ttf",
    "FreeSerif.ttf",
    # macOS
    "Arial Unicode.ttf",
    # Windows
    "segoeui.ttf",
    "msyh.ttc",
    "malgun.ttf",
    "Nirmala.ttf",
    "LeelawUI.ttf",
)
PROBE_SIZE = 16
NOT_A_CHARACTER = "\U0010ffff"  # draws as the font's sign for a missing glyph


@lru_cache(maxsize=1024)
def font_for(text: str, size: int) -> Font | None:
    """The first font with every character of `text`, or None if this machine has none."""
    if text.isascii():
        return _load(None, size)
    for name in SYSTEM_FONTS:
        if (path := _locate(name)) and all(_has_glyph(path, character) for character in text):
            return _load(path, size)
    return None


def can_write(text: str) -> bool:
    return font_for(" ".join(text.split()), PROBE_SIZE) is not None


@cache
def _locate(name: str) -> str | None:
    try:
        return str(ImageFont.truetype(name).path)
    except OSError:
        return None


@lru_cache(maxsize=64)
def _load(path: str | None, size: int) -> Font:
    return ImageFont.truetype(path, size) if path else ImageFont.load_default(size)


def _has_glyph(path: str, character: str) -> bool:
    font = _load(path, PROBE_SIZE)
    return character == " " or bytes(font.getmask(character)) != bytes(font.getmask(NOT_A_CHARACTER))
