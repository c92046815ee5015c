import csv
import json
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from inference.commands import make

import boxwood

ORANGE = (230, 120, 30)
STEADY = range(0, 2000, 40)


def film(name, times=STEADY, size=(96, 64), codec="h264", sound=None, prepare=None, options=None):
    """Frames at these milliseconds: orange in the top right quarter, elsewhere a grey that tells which."""
    with av.open(str(Path(name).absolute()), "w", options=options) as output:
        tick = Fraction(1, 25 if name.endswith((".avi", ".mpg")) else 1000)
        stream = output.add_stream(codec, 25, width=size[0], height=size[1], time_base=tick)
        stream.codec_context.pix_fmt = "yuv444p" if size[0] % 2 else "yuv420p"
        track = output.add_stream(sound, 48_000, layout="mono") if sound else None
        if prepare:
            prepare(stream)
        for number, time in enumerate(times):
            pixels = np.full((size[1], size[0], 3), 4 * number, np.uint8)
            pixels[: size[1] // 2, size[0] // 2 :] = ORANGE
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
        if track:  # silence, and a tone from the first second on
            clock = np.arange(96_000)
            tone = (0.5 * np.sin(clock / 10) * (clock >= 48_000)).astype(np.float32)
            samples = av.AudioFrame.from_ndarray(tone[None], "flt", "mono")
            samples.sample_rate, samples.pts = 48_000, 48 * times[0]
            output.mux([*track.encode(samples), *track.encode(None)])


def played(name):
    with av.open(name) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def lines(result):
    return [json.loads(line) for line in result.out.splitlines()]


@pytest.mark.parametrize(
    ("name", "codec", "times"),
    [
        ("a.mp4", "h264", STEADY),
        ("a.mp4", "h264", [0, 10, 20, 500, 533, 567, 3000, 3040]),
        ("a.mp4", "h264", [0]),
        ("a.webm", "vp8", [0, 10, 20, 500, 533, 567, 3000, 3040]),
        ("a.mkv", "h264", range(5000, 6000, 40)),
        ("a.avi", "h264", STEADY),
        ("a.avi", "mpeg4", STEADY),
        ("a.ts", "h264", STEADY),
        ("a.mpg", "mpeg2video", STEADY[:20]),
    ],
)
def test_every_frame_keeps_its_place_and_time(predict, name, codec, times):
    film(name, times, codec=codec)
    result = predict(name, "--out", "out", "--json")
    seconds = pytest.approx([(time - times[0]) / 1000 for time in times], abs=1e-3)
    assert result.status == 0
    assert [line["frame"] for line in lines(result)] == list(range(len(times)))
    assert [line["seconds"] for line in lines(result)] == seconds
    [drawn] = map(str, Path("out").glob("*.mp4"))
    frames = played(drawn)
    assert [time for time, _ in frames] == seconds
    greys = [pixels[56:, 70:].mean() for _, pixels in frames]
    assert greys == pytest.approx([4 * number for number in range(len(times))], abs=6)
    assert frames[-1][1][5, 90] == pytest.approx(ORANGE, abs=10)
    assert frames[0][1][48:52, 20:30].max() > 100  # the box's lower edge
    if times == STEADY:
        with av.open(drawn) as container:
            assert container.duration == 2_000_000


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_turned_video_is_read_and_written_upright(predict, turns, mirrored):
    film("a.mov", [0], prepare=lambda stream: stream.set_display_rotation(90 * turns, hflip=mirrored))
    upright = np.rot90(played("a.mov")[0][1], turns)[:, :: -1 if mirrored else 1].astype(int)
    [frame] = boxwood.read_video("a.mov")
    assert np.abs(np.asarray(frame) - upright).mean() < 3
    [line] = lines(predict("a.mov", "--out", "out", "--json", "--threshold", "1"))
    [drawn] = boxwood.read_video("out/a.mov.mp4")
    assert (line["width"], line["height"]) == drawn.size == frame.size
    assert np.abs(np.asarray(drawn) - upright).mean() < 5


def test_odd_sides_are_padded_and_narrow_pixels_made_square(predict):
    film("odd.mp4", [0], size=(97, 65))
    film(
        "wide.mp4",
        [0],
        prepare=lambda stream: setattr(stream.codec_context, "sample_aspect_ratio", Fraction(2)),
    )
    result = predict("odd.mp4", "wide.mp4", "--out", "out", "--json")
    assert [(line["width"], line["height"]) for line in lines(result)] == [(97, 65), (192, 64)]
    assert [played(f"out/{name}.mp4")[0][1].shape[:2] for name in ("odd", "wide")] == [(66, 98), (64, 192)]


def test_joined_recordings_go_on_in_time_and_keep_the_first_size(predict):
    film("a.ts", STEADY[:5])
    film("b.ts", STEADY[:5], size=(128, 96))
    Path("both.ts").write_bytes(Path("a.ts").read_bytes() + Path("b.ts").read_bytes())
    result = predict("both.ts", "--out", "out", "--json")
    assert [(line["seconds"], line["width"]) for line in lines(result)] == [(n / 25, 96) for n in range(10)]


@pytest.mark.parametrize(
    ("name", "sound"),
    [("a.mp4", "aac"), ("a.mts", "aac"), ("a.avi", "mp3"), ("a.mov", "pcm_s16le"), ("a.mkv", "libopus")],
)
def test_the_sound_stays_in_step(predict, name, sound):
    film(name, range(3000, 5000, 40) if name in ("a.mts", "a.mkv") else STEADY, sound=sound)
    result = predict(name, "--out", "out")
    assert result.status == 0 and "sound" not in result.err
    with av.open(*Path("out").glob("*.mp4")) as container:
        loud = [part.time for part in container.decode(audio=0) if np.abs(part.to_ndarray()).max() > 0.1]
    assert (loud[0], loud[-1]) == pytest.approx((1, 2), abs=0.09)


def test_videos_in_a_folder_are_counted_by_frame_and_never_replaced(predict):
    make("in/a.jpg")
    film("in/b:1.mp4", [0, 40])
    for _ in range(2):
        assert predict("in", "--out", "in/out").status == 0
    assert list(csv.reader(Path("in/out/counts.csv").read_text().splitlines())) == [
        ["image", "frame", "seconds", "cat", "dog"],
        [str(Path("in/a.jpg")), "", "", "0", "1"],
        [str(Path("in/b:1.mp4")), "0", "0.0", "0", "1"],
        [str(Path("in/b:1.mp4")), "1", "0.04", "0", "1"],
    ]
    film("b:1.mp4", [0])
    assert "did not draw" in predict("b:1.mp4", "--out", "in").err


@pytest.mark.parametrize("content", [b"", b"not a video", b"ffconcat version 1.0\nfile b.mp4\n"])
def test_a_bad_video_is_named_and_the_rest_are_done(predict, content):
    Path("a.mp4").write_bytes(content)
    film("b.mp4", [0])
    result = predict(".", "--out", "out", "--json")
    assert (result.status, len(lines(result))) == (2, 1) and "a.mp4 is not a readable video" in result.err
    assert [path.name for path in Path("out").glob("*.mp4")] == ["b.mp4"]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_video_cut_short_is_done_as_far_as_it_goes_and_fails(predict, name):
    film(name, size=(320, 240), codec="mpeg4", options={"movflags": "faststart"} if name == "a.mp4" else None)
    whole = Path(name).read_bytes()
    Path(name).write_bytes(whole[: len(whole) * 2 // 3])
    result = predict(name, "--out", "out", "--json")
    assert result.status == 2 and "cut short" in result.err
    assert 0 < len(lines(result)) == len(played(*Path("out").glob("*.mp4"))) < len(STEADY)


def test_without_the_extra_a_video_says_what_to_install(predict, monkeypatch):
    Path("a.mp4").touch()
    monkeypatch.setitem(sys.modules, "av", None)
    assert "pip install av" in predict("a.mp4", "--out", "out").err
