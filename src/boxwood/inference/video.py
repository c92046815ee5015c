"""A video's frames as a person sees them: upright, with square pixels, each with its time."""

import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from boxwood.errors import BoxwoodError
from boxwood.images import SIGNATURE

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

# Of all that FFmpeg can open, these alone: playlists and the like would have it open other files.
_CONTAINERS = "mov,matroska,avi,mpeg,mpegts,asf,flv,ogg"
_STATE_THEIR_LENGTH = ("mov", "matroska", "avi")  # the others' is a guess
_SLACK = 0.25  # seconds by which a whole file may end before its stated length
_UPRIGHT = {  # by the signs of the display matrix's corner (a, b, c, d)
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}


@dataclass(frozen=True, slots=True)
class Frame:
    image: Image.Image
    number: int  # from 0
    start: int  # in the video's ticks, from its first frame
    length: int


class Video:
    """An open file. Damage does not stop `frames`; `check_whole` tells of it afterwards."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.container = open_container(path)
        stream = self.container.streams.best("video")
        if stream is None or stream.codec_context is None:
            self.close()
            raise BoxwoodError(f"{path} holds no video that can be decoded. Replace or remove it.")
        self._stream = next(video for video in self.container.streams.video if video.index == stream.index)
        self.tick = as_fraction(self._stream.time_base)  # seconds
        self.rate = as_fraction(self._stream.guessed_rate or 25)
        self.seconds = (self.container.duration or 0) / 1e6  # 0 if unknown
        self._is_avi = self.container.format.name == "avi"
        # FFmpeg shortens an AVI's length to fit a cut file. The header's count is 2**30 if it was piped.
        if self._is_avi and self._stream.frames < 2**30:
            self.seconds = float(self._stream.frames * self.tick)
        self.origin = 0  # the first frame's tick on the file's own clock
        self._decoded = 0
        self._damaged = False

    def close(self) -> None:
        self.container.close()

    def frames(self) -> Iterator[Frame]:
        from av.video.reformatter import VideoReformatter

        reformatter, usual = VideoReformatter(), max(1, round(1 / self.rate / self.tick))
        start = length = shift = 0
        for number, frame in enumerate(self._decode()):
            # An AVI has no times of showing, only of decoding.
            stamp = frame.dts if self._is_avi else frame.pts
            if number == 0:  # later frames follow it, even where the stream changes its size
                self.origin = shift = stamp or 0
                size, turn = self._shown_size(frame), _turn_of(frame)
            elif stamp is not None and stamp - shift > start:
                start = stamp - shift
            else:  # no time, or a clock that starts again where recordings were joined
                start += length
                shift = shift if stamp is None else stamp - start
            length = frame.duration or usual
            image = reformatter.reformat(frame, *size, "rgb24", interpolation="BICUBIC").to_image()
            self._decoded += 1
            yield Frame(image if turn is None else image.transpose(turn), number, start, length)

    def check_whole(self) -> None:
        if self._damaged or not self._decoded:
            raise BoxwoodError(
                f"{self.path} is damaged or cut short: {self._decoded:,} of its frames could be read. "
                "Copy it again."
            )

    def _decode(self) -> Iterator["VideoFrame"]:
        import av

        reached = 0.0
        try:
            for packet in self.container.demux():
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                    reached = max(reached, (stamp + (packet.duration or 0)) * float(packet.time_base))
                if packet.stream_index == self._stream.index:
                    try:
                        yield from self._stream.decode(packet)
                    except av.FFmpegError:
                        self._damaged = True
        except av.FFmpegError:
            self._damaged = True
        if self.container.format.name.startswith(_STATE_THEIR_LENGTH):
            self._damaged |= reached < self.seconds - _SLACK

    def _shown_size(self, frame: "VideoFrame") -> tuple[int, int]:
        return round(frame.width * float(self._stream.sample_aspect_ratio or 1)), frame.height


def read_video(path: str | os.PathLike[str]) -> Generator[Image.Image, None, None]:
    """A video file's frames, one at a time. Raises after the last one if the file is damaged."""
    video = Video(Path(path))
    try:
        yield from (frame.image for frame in video.frames())
        video.check_whole()
    finally:
        video.close()


def open_container(path: Path) -> "InputContainer":
    try:
        import av
    except ImportError as error:
        raise BoxwoodError(
            f"{path} is a video, which needs the extra `video`. Run `pip install av`."
        ) from error
    try:
        # Absolute, or a name with a colon would be taken for an address.
        return av.open(str(path.absolute()), "r", container_options={"format_whitelist": _CONTAINERS})
    except av.FFmpegError as error:
        cause = "empty, cut short, or of no known type" if isinstance(error, ValueError) else error.strerror
        raise BoxwoodError(f"{path} is not a readable video ({cause}). Replace or remove it.") from error


def is_drawn_video(path: Path) -> bool:
    try:
        with open_container(path) as container:
            return container.metadata.get("comment") == SIGNATURE
    except BoxwoodError:
        return False


def as_fraction(ratio: Any) -> Fraction:
    """From PyAV's own type of fraction."""
    return Fraction(ratio.numerator, ratio.denominator)


def _turn_of(frame: "VideoFrame") -> Image.Transpose | None:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return None
    corner = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(float)
    return _UPRIGHT.get(tuple(np.rint(corner / max(1, np.abs(corner).max())).astype(int).tolist()))
