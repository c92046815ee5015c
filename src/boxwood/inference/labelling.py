"""Predictions as a data set: clean copies of the pictures, with labels to correct or to train on."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from boxwood.data.bounds import lies_in
from boxwood.data.checks import counted
from boxwood.data.dataset import Dataset, Sample
from boxwood.data.writing import check_writing, write_dataset
from boxwood.errors import BoxwoodError
from boxwood.images import is_drawing
from boxwood.inference.outputs import Job, check_outside_data_sets, plan_jobs
from boxwood.inference.predictions import Prediction
from boxwood.progress import say


def plan_labelling(sources: Sequence[Path], out: Path | None, format: str) -> list[Job]:
    """One job for each clean picture. Refuses any folder where labels could be lost."""
    if out is None:
        raise BoxwoodError("--labels needs a place to write. Give --out a new or empty folder.")
    check_writing(out, format)
    check_outside_data_sets(out)
    jobs = plan_jobs(sources)
    for source in sources:
        if lies_in(out, source):
            raise BoxwoodError(
                f"{out} is inside {source}, which would hold each picture twice. Give a folder outside it."
            )
    clean = [job for job in jobs if not job.is_video and not is_drawing(job.source)]
    if not clean:
        raise BoxwoodError(
            f"There are only videos or drawings in {', '.join(map(str, sources))}. Give clean pictures."
        )
    if others := len(jobs) - len(clean):
        say(f"Labels are for clean pictures: leaving out {counted(others, 'file')} of video or drawn boxes.")
    return clean


@contextmanager
def label_writer(out: Path, classes: tuple[str, ...], format: str) -> Iterator[Callable[[Prediction], None]]:
    """Yield a function that takes each prediction. The data set is written after the last."""
    predictions: list[Prediction] = []
    yield predictions.append
    if samples := tuple(Sample(each.source, each.width, each.height, each.found) for each in predictions):
        # All for training: a model's own labels must never be what it is scored against.
        dataset = Dataset(out, format, classes, samples, {"train": samples})
        say(str(write_dataset(dataset, out, format)))
