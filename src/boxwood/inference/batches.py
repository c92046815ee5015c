"""Running a detector over many files, with decoding, drawing and saving beside the network."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from boxwood.detections import Detections, check_threshold
from boxwood.errors import BoxwoodError
from boxwood.images import open_image
from boxwood.inference.outputs import Job, save_drawing
from boxwood.parallel import ordered_map
from boxwood.progress import progress_bar, say
from boxwood.report.drawing import draw
from boxwood.report.fonts import can_write

if TYPE_CHECKING:
    from boxwood.inference.detector import Detector


@dataclass(frozen=True, slots=True)
class Prediction:
    picture: Path
    width: int
    height: int
    found: Detections

    def to_dict(self) -> dict[str, Any]:
        assert self.found.scores is not None
        rows = zip(
            self.found.names.tolist(), self.found.scores.tolist(), self.found.boxes.tolist(), strict=True
        )
        return {
            "image": str(self.picture),
            "width": self.width,
            "height": self.height,
            "detections": [{"label": name, "score": score, "box": box} for name, score, box in rows],
        }

    def __str__(self) -> str:
        counts = Counter(self.found.names.tolist()).most_common()
        return f"{self.picture}: {', '.join(f'{count} {name}' for name, count in counts) or 'nothing found'}"


def run_jobs(
    detector: "Detector", jobs: Sequence[Job], threshold: float | None = None, *, progress: bool = True
) -> Iterator[Prediction]:
    """Yield each picture's result in order. Unreadable ones are named, skipped, and raised for at the end."""
    check_threshold(threshold)
    if any(job.drawing for job in jobs):
        _warn_of_missing_fonts(detector.classes)

    def run(job: Job) -> Prediction | BoxwoodError:
        try:
            image = open_image(job.picture)
        except BoxwoodError as error:
            return error
        found = detector.predict(job.picture if detector.needs_path else image, threshold=threshold)
        if job.drawing:
            save_drawing(draw(image, found), job.drawing)
        return Prediction(job.picture, image.width, image.height, found)

    skipped = 0
    with progress_bar() if progress else nullcontext() as update, closing(ordered_map(run, jobs)) as results:
        for done, result in enumerate(results, 1):
            if isinstance(result, Prediction):
                yield result
            elif len(jobs) == 1:
                raise result
            else:
                skipped += 1
                say(f"Skipped: {result}")
            if update:
                update(f"predicting, {done} of {len(jobs)} pictures", done / len(jobs))
    if skipped:
        raise BoxwoodError(
            f"Did {len(jobs) - skipped} of {len(jobs)} pictures. Replace or remove the {skipped} named above."
        )


def _warn_of_missing_fonts(classes: Sequence[str]) -> None:
    numbered = [f"{label + 1} is {name}" for label, name in enumerate(classes) if not can_write(name)]
    if numbered:
        say(
            f"No font here can write some class names, so the pictures number them: {', '.join(numbered)}. "
            "Install the Noto fonts to see the names."
        )
