import base64
import io
import struct
import sys
import zlib

import numpy as np
import pytest
import tifffile
from data.folders import YOLO_CAT, make, read
from PIL import Image, ImageOps

from boxwood.errors import BoxwoodError
from boxwood.images import find_images, open_image, open_preview, read_header

# Stored 128 wide and 64 high, red on the left and blue on the right, to be turned clockwise.
HEIC = (
    "eNpdkUFLAlEQx+ftlhmUSRZYhFR4kDwZRR2t7BJ46+QhsnUXB119rIsYdDDCvEanoEveA7t08ZSHPkDnOvQFom5JVNvMrkU47O7M"
    "/Ob/5jGzADBn2Icyr6MGZCYaCY5NzBoAomXqdhY8W8jnilY/BomaDQO2gsWy2ySVBAUER+Le82QxYkxe/kiU3nXEkuFmXJ2mRPdk"
    "APmqloB/ULBku4auPCDRNqGvhGeUliR/h1Irk6/R2S2hMjpzRZE3+Pzq9QAm1H06EU6KMeE4LFBZofIT6SjJLBXjm0IMVK6C8xt6"
    "53yncFk/PVEYLfNHCR6QfiQlutbNYpKuCWnlolXSijXC4+CrE5rCitT7A3POsqDEGjJQ/X4/uVG0yjbdBGGU5u+6BYjhY0UdalA8"
    "i5Zu9HlAy1U0d788+a6Zy/KPiMZEe6b+ftRYc3qt5nch47S7e/HMq/NUvf14XHWaoYfrC9L5vAWm07BEmR+EmOQZqZfPa/8Dvpdj"
    "0g=="
)
RAMP = np.tile(np.linspace(0, 255, 64).round().astype(np.uint8), (48, 1))
COLOURS = np.dstack([RAMP, RAMP[:, ::-1], np.full_like(RAMP, 90)])
NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), dtype=np.uint8)


def difference(image, expected):
    assert image.mode == "RGB"
    return np.abs(np.asarray(image, dtype=int) - np.atleast_3d(expected)).max()


def png(width, height, depth, colour_type, rows):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("white", [255, 1023, 4095, 65535])
def test_deep_grey_looks_like_its_eight_bit_twin(tmp_path, suffix, white):
    pixels = (RAMP / 255 * white).round().astype(np.uint16)
    Image.fromarray(pixels).save(path := tmp_path / f"deep{suffix}")
    for source in (path, Image.open(path), pixels):
        assert difference(open_image(source), RAMP) == 0


@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_colour_looks_like_its_eight_bit_twin(tmp_path, white):
    pixels = (COLOURS / 255 * white).round().astype(">u2")
    (path := tmp_path / "deep.png").write_bytes(png(64, 48, 16, 2, [row.tobytes() for row in pixels]))
    assert difference(open_image(path), COLOURS) == 0


@pytest.mark.parametrize(
    "pixels", [RAMP.astype(np.uint16) * 4 + 30000, RAMP / 255, RAMP.astype(np.float32), RAMP * 8.0 - 1000]
)
def test_thermal_and_floating_pictures_span_black_to_white(pixels):
    assert difference(open_image(pixels), RAMP) == 0


@pytest.mark.parametrize(
    ("mode", "name", "within"),
    [
        ("CMYK", "a.jpg", 6),
        ("CMYK", "a.tif", 0),
        ("P", "a.png", 30),
        ("RGBA", "a.webp", 12),
        ("RGB", "a.bmp", 0),
    ],
)
def test_modes_and_file_types(tmp_path, mode, name, within):
    options = {"quality": 95} if name.endswith(("jpg", "webp")) else {}
    Image.fromarray(COLOURS).convert(mode, dither=Image.Dither.NONE).save(tmp_path / name, **options)
    assert difference(open_image(tmp_path / name), COLOURS) <= within
    assert read_header(tmp_path / name) == (64, 48, 1)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparent_parts_are_white(tmp_path, mode):
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).convert(mode).save(tmp_path / "a.png")
    assert open_image(tmp_path / "a.png").getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_turned_upright_once(tmp_path, suffix, orientation):
    stored = Image.fromarray(NOISE)
    stored.getexif()[274] = orientation
    stored.save(path := tmp_path / f"a{suffix}", exif=stored.getexif())
    expected = ImageOps.exif_transpose(Image.open(path))
    assert expected.size == read_header(path)[:2] == ((48, 64) if orientation > 4 else (64, 48))
    for source in (path, Image.open(path), open_image(path)):
        assert difference(open_image(source), np.asarray(expected)) == 0


def phone_photograph(picture, thumbnail, orientation=1, shot=None):
    """A JPEG whose EXIF holds an orientation, the size as shot and a thumbnail."""

    def directory(tags, following=0):
        fields = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
        return struct.pack("<H", len(tags)) + fields + struct.pack("<I", following)

    thumbnail.save(small := io.BytesIO(), "JPEG")
    width, height = shot or picture.size
    exif = (
        b"Exif\0\0II*\0\x08\0\0\0"
        + directory({0x112: orientation, 0x8769: 38}, following=68)
        + directory({0xA002: width, 0xA003: height})
        + directory({0x201: 98, 0x202: small.tell()})
    )
    picture.save(file := io.BytesIO(), "JPEG", exif=exif + small.getvalue())
    return file.getvalue()


@pytest.mark.parametrize(
    ("side", "shot", "grey"), [((160, 120), None, 255), ((160, 90), None, 0), ((160, 120), (800, 600), 0)]
)
def test_a_preview_is_the_cameras_thumbnail_where_that_still_fits(tmp_path, side, shot, grey):
    photograph = phone_photograph(Image.new("RGB", (400, 300)), Image.new("RGB", side, "white"), 6, shot)
    (path := tmp_path / "a.jpg").write_bytes(photograph + b"a motion photo's video")
    preview = open_preview(path)
    assert preview.getpixel((9, 9)) == grey and preview.height > preview.width
    assert read_header(path) == (300, 400, 6)


def test_a_preview_fails_wherever_the_picture_does(tmp_path):
    def fails(decode):
        try:
            decode(path)
        except BoxwoodError:
            return True
        return False

    picture, chance, outcomes = Image.fromarray(NOISE).resize((400, 300)), np.random.default_rng(0), set()
    clean, path = phone_photograph(picture, Image.new("RGB", (160, 120))), tmp_path / "a.jpg"
    for _ in range(100):
        at = chance.integers(len(clean) // 2, len(clean) - 300)
        path.write_bytes(clean[:at] + chance.bytes(200) + clean[at + 200 :])
        outcomes.add((fails(open_image), fails(open_preview)))
    assert outcomes == {(False, False), (True, True)}


def test_heic_without_its_extra_stops_with_the_cure(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    make(tmp_path, {"a.heic": zlib.decompress(base64.b64decode(HEIC)), "a.txt": YOLO_CAT})
    with pytest.raises(BoxwoodError, match="pip install pillow-heif"):
        read(tmp_path, {"b.jpg": None, "b.txt": YOLO_CAT})


def test_a_phones_heic_is_upright(tmp_path):
    (path := tmp_path / "a.HEIC").write_bytes(zlib.decompress(base64.b64decode(HEIC)))
    image = open_image(path)
    assert image.size == read_header(path)[:2] == (64, 128)
    assert image.getpixel((32, 20))[0] > 200 < image.getpixel((32, 100))[2]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".bmp", ".gif", ".ppm"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.95])
def test_a_truncated_file_is_named(tmp_path, suffix, kept):
    Image.fromarray(NOISE).save(path := tmp_path / f"cut{suffix}")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    for decode in (read_header, open_image):
        with pytest.raises(BoxwoodError, match=r"cut\.\w+ is not a readable picture"):
            decode(path)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"comment": "x" * 5000}])
@pytest.mark.parametrize("trailer", [b"", b"a motion photo's video"])
def test_jpeg_sizes(tmp_path, options, trailer):
    Image.fromarray(NOISE).save(path := tmp_path / "a.jpg", **options)
    path.write_bytes(path.read_bytes() + trailer)
    assert read_header(path) == (64, 48, 1)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_the_limit_on_pixels(tmp_path):
    (path := tmp_path / "a.png").write_bytes(png(12000, 9000, 1, 0, []))
    assert read_header(path)[:2] == (12000, 9000)
    for side in (13300, 60000):
        path.write_bytes(png(side, side, 1, 0, []))
        with pytest.raises(BoxwoodError, match="175 megapixels"):
            open_image(path)


@pytest.mark.parametrize(
    "pixels", [np.zeros((3, 8, 8)), np.zeros(5), np.zeros((0, 4, 3)), np.array([["a"]]), None]
)
def test_an_array_that_is_no_picture(pixels):
    with pytest.raises(BoxwoodError, match="is not a picture"):
        open_image(pixels)


def test_hidden_files_and_loops_are_passed_over(tmp_path):
    for name in ("b.JPG", "sub/a.png", "._b.JPG", ".cache/c.jpg", "__MACOSX/d.jpg", "Thumbs.db"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    (tmp_path / "twice").symlink_to(tmp_path / "sub")
    assert find_images(tmp_path) == [tmp_path / "b.JPG", tmp_path / "sub/a.png"]


def test_a_deep_picture_is_the_same_when_converted_in_bands(tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(0, 4096, (11, 5, 3), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb")
    monkeypatch.setattr("boxwood.images._BAND", 30)
    np.testing.assert_array_equal(open_image(tmp_path / "a.tif"), (pixels / 4095 * 255).round())


def test_the_result_never_shares_its_pixels_with_the_source():
    source = Image.new("RGB", (4, 4))
    opened = open_image(source)
    source.paste("white", (0, 0, 4, 4))
    assert opened.getbbox() is None
