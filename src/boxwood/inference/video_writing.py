"""Writing drawn frames as an MP4 that plays anywhere, with the timing and sound of their source."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.video.reformatter import VideoReformatter

from boxwood.errors import BoxwoodError
from boxwood.files import written_whole
from boxwood.images import SIGNATURE
from boxwood.inference.video import Frame, Video, as_fraction, open_container
from boxwood.progress import say

# Without B-frames, packets come in the frames' order, and each can be given its frame's length.
_ENCODING = {"preset": "veryfast", "crf": "20", "bf": "0"}
_COPIED_SOUND = ("aac", "mp3")  # any other is encoded as AAC
_BT709, _LIMITED_RANGE = 1, 1  # FFmpeg's numbers

_Packets = Iterator["av.Packet[Any]"]


@contextmanager
def video_writer(path: Path, source: Video) -> Iterator[Callable[[Frame], None]]:
    """Yield a function that takes each frame in turn. The file appears once the block has ended well."""
    with written_whole(path) as scratch, open_container(source.path) as sounding:
        try:
            with av.open(str(scratch.absolute()), "w", "mp4", {"movflags": "faststart"}) as output:
                output.metadata["comment"] = SIGNATURE
                writer = _Writer(output, source, sounding)
                yield writer.add
                writer.finish()
        except av.FFmpegError as error:
            raise BoxwoodError(f"Cannot write {path}: {error.strerror}. Check the space left.") from error


class _Writer:
    def __init__(self, output: OutputContainer, source: Video, sounding: InputContainer) -> None:
        self._output, self._source = output, source
        self._stream = output.add_stream("h264", source.rate, _ENCODING, time_base=source.tick)
        codec = self._stream.codec_context
        codec.time_base, codec.pix_fmt, codec.color_range = source.tick, "yuv420p", _LIMITED_RANGE
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        self._reformatter = VideoReformatter()
        self._lengths: deque[int] = deque()  # of the frames that the encoder still holds
        self._sound = _Sound(output, source, sounding)

    def add(self, frame: Frame) -> None:
        pixels = np.asarray(frame.image)
        height, width = pixels.shape[:2]
        if width % 2 or height % 2:  # players need even sides
            pixels = np.pad(pixels, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
        if frame.number == 0:
            self._stream.codec_context.height, self._stream.codec_context.width = pixels.shape[:2]
        picture = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(pixels, "rgb24"),
            format="yuv420p",
            dst_colorspace="ITU709",
            dst_color_range="MPEG",
        )
        picture.pts, picture.time_base = frame.start, self._source.tick
        self._lengths.append(frame.length)
        self._encode(picture)
        self._sound.play_until(frame.start * self._source.tick)

    def finish(self) -> None:
        self._encode(None)
        self._sound.play_until(None)

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(picture):
            packet.duration = self._lengths.popleft()
            self._output.mux(packet)


class _Sound:
    """The source's first sound track, fed in step with the frames so that the muxer holds little."""

    def __init__(self, output: OutputContainer, source: Video, sounding: InputContainer) -> None:
        self._output, self._source, self._sounding = output, source, sounding
        self._reached = Fraction(-1)
        self._packets: _Packets = iter(())
        if track := next((track for track in sounding.streams.audio if track.codec_context), None):
            if track.codec_context.codec.canonical_name in _COPIED_SOUND:
                self._packets = self._copied(track, output.add_stream_from_template(track))
            else:
                self._packets = self._encoded(track, output.add_stream("aac", 48_000, layout="stereo"))

    def play_until(self, seconds: Fraction | None) -> None:
        try:
            while (seconds is None or self._reached < seconds) and (packet := next(self._packets, None)):
                self._reached = (packet.pts or 0) * as_fraction(packet.time_base)
                self._output.mux(packet)
        except av.FFmpegError:
            self._packets = iter(())
            say(f"The sound of {self._source.path} is damaged, and is left out from there on.")

    def _origin(self, tick: object) -> int:
        return round(self._source.origin * self._source.tick / as_fraction(tick))

    def _copied(self, track: av.AudioStream, stream: av.AudioStream) -> _Packets:
        for packet in self._sounding.demux(track):
            if packet.pts is not None:
                packet.pts = packet.dts = packet.pts - self._origin(packet.time_base)
                packet.stream = stream
                yield packet

    def _encoded(self, track: av.AudioStream, stream: av.AudioStream) -> _Packets:
        for samples in self._sounding.decode(track):
            if samples.pts is not None:
                samples.pts -= self._origin(samples.time_base)
            yield from stream.encode(samples)
        yield from stream.encode(None)
