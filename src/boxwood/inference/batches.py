"""Running a detector over many files, with decoding, drawing and saving beside the network."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby
from threading import Condition
from typing import TYPE_CHECKING

from boxwood.detections import check_threshold
from boxwood.errors import BoxwoodError
from boxwood.images import stated_size
from boxwood.inference.outputs import Job, save_drawing
from boxwood.inference.predictions import Prediction
from boxwood.inference.video import Frame, Video
from boxwood.parallel import ordered_map
from boxwood.progress import progress_bar, say

if TYPE_CHECKING:
    from boxwood.inference.detector import Detector

Writer = AbstractContextManager[Callable[[Prediction], None]]

PIXELS_AT_ONCE = 100_000_000  # over all threads; a picture and its drawing take 8 bytes a pixel


def run_jobs(
    detector: "Detector",
    jobs: Sequence[Job],
    threshold: float | None = None,
    *,
    tile: int | None = None,
    writer: Writer | None = None,
    progress: bool = True,
) -> Iterator[Prediction]:
    """Yield each result in order. Unreadable files are named, skipped, and raised for at the end."""
    check_threshold(threshold)
    detector.tile_size(tile)  # a bad one is refused once, and not for each file
    if any(job.drawing for job in jobs):
        _warn_of_missing_fonts(detector.classes)
    failures, started = 0, time.monotonic()
    with ExitStack() as stack:
        write = stack.enter_context(writer) if writer else None
        is_long = len(jobs) > 1 or jobs[0].is_video
        update = stack.enter_context(progress_bar()) if progress and is_long else None
        for result, done in stack.enter_context(closing(_Batch(detector, threshold, tile).run(jobs))):
            if isinstance(result, Prediction):
                if write:
                    write(result)
                yield result
            else:
                failures, failure = failures + 1, result
                if len(jobs) > 1:
                    say(f"Skipped: {result}")
            if update:
                doing = f"{int(done)} of {len(jobs)} files"
                if isinstance(result, Prediction) and result.frame is not None:
                    doing = f"frame {result.frame:,} of {result.source}"
                update(f"predicting, {doing}", done / len(jobs), _seconds_left(started, done / len(jobs)))
    if failures and len(jobs) == 1:
        raise failure
    if failures:
        raise BoxwoodError(
            f"Did {len(jobs) - failures} of {len(jobs)} files. Replace or remove the {failures} named above."
        )


class _Allowance:
    """Lets threads hold only so many pixels together. A larger picture has them all to itself."""

    def __init__(self) -> None:
        self._held = 0
        self._changed = Condition()

    @contextmanager
    def hold(self, pixels: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._held or self._held + pixels <= PIXELS_AT_ONCE)
            self._held += pixels
        try:
            yield
        finally:
            with self._changed:
                self._held -= pixels
                self._changed.notify_all()


@dataclass(frozen=True)
class _Batch:
    detector: "Detector"
    threshold: float | None
    tile: int | None
    allowance: _Allowance = field(default_factory=_Allowance)

    def run(self, jobs: Sequence[Job]) -> Generator[tuple[Prediction | BoxwoodError, float], None, None]:
        """Each result, with the number of files done by then."""
        done = 0
        for is_video, group in groupby(jobs, lambda job: job.is_video):
            if is_video:
                for job in group:
                    try:
                        yield from self._video(job, done)
                    except BoxwoodError as error:
                        yield error, done + 1
                    done += 1
            else:
                with closing(ordered_map(self._picture, group)) as results:
                    for result in results:
                        done += 1
                        yield result, done

    def _picture(self, job: Job) -> Prediction | BoxwoodError:
        with ExitStack() as stack:
            try:
                width, height = stated_size(job.source)
                stack.enter_context(self.allowance.hold(width * height))
                found = self.detector.predict(job.source, self.threshold, tile=self.tile)
                # Decoded again, since the network may have had a reduced copy.
                drawing = found.draw(job.source) if job.drawing else None
            except BoxwoodError as error:
                # A new one, without the traceback, which holds the pixels.
                return BoxwoodError(str(error) if str(job.source) in str(error) else f"{job.source}: {error}")
            if job.drawing and drawing:
                save_drawing(stack.enter_context(closing(drawing)), job.drawing)
        return Prediction(job.source, width, height, found)

    def _video(self, job: Job, done: int) -> Iterator[tuple[Prediction, float]]:
        def look(frame: Frame) -> tuple[Frame, Prediction]:
            found = self.detector.predict(frame.image, self.threshold, tile=self.tile)
            seconds = round(float(frame.start * video.tick), 6)
            prediction = Prediction(job.source, *frame.image.size, found, frame.number, seconds)
            return replace(frame, image=found.draw(frame.image)) if job.drawing else frame, prediction

        with closing(Video(job.source)) as video, ExitStack() as stack:
            write = None
            for frame, prediction in stack.enter_context(closing(ordered_map(look, video.frames()))):
                if job.drawing:
                    from boxwood.inference.video_writing import video_writer

                    write = write or stack.enter_context(video_writer(job.drawing, video))
                    write(frame)
                share = min(1, frame.start * video.tick / video.seconds) if video.seconds else 0
                yield prediction, done + share
        video.check_whole()


def _seconds_left(started: float, share: float) -> float | None:
    return (time.monotonic() - started) * (1 - share) / share if share else None


def _warn_of_missing_fonts(classes: Sequence[str]) -> None:
    from boxwood.report.fonts import can_write

    numbered = [f"{label + 1} is {name}" for label, name in enumerate(classes) if not can_write(name)]
    if numbered:
        say(
            f"No font here can write some class names, so the pictures number them: {', '.join(numbered)}. "
            "Install the Noto fonts to see the names."
        )
