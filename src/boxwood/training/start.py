"""The opening of a run: reading, and refusing what can be, before torch's seconds of importing."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from boxwood.data.checks import summary
from boxwood.data.classes import ClassChoice
from boxwood.data.reading import read_dataset
from boxwood.data.splits import training_split
from boxwood.errors import BoxwoodError
from boxwood.garbage import collector_paused
from boxwood.progress import duration, say
from boxwood.training.clock import Clock
from boxwood.training.record import Record
from boxwood.training.request import Request
from boxwood.training.run_folder import run_folder


def start(
    request: Request,
    data: Path,
    out: Path | None,
    *,
    format: str | None,
    classes: ClassChoice | None,
    overwrite: bool,
    started: float,
) -> Record:
    clock = Clock(started, request.seconds)
    with clock.stage("reading"):
        dataset = read_dataset(data, format=format, classes=classes)
        out = run_folder(out, data, dataset, overwrite=overwrite)
    say("\n".join(summary(dataset)))
    say("Starting" + (f", {duration(clock.left())} left." if clock.timed else "."))

    # Splitting decodes every picture to find near-copies, on the cores that importing leaves idle.
    with ThreadPoolExecutor(1) as background:
        splitting = background.submit(training_split, dataset, request.train_split, request.seed)
        with clock.stage("imports"), collector_paused():
            from boxwood.training.run import run
        with clock.stage("reading"):
            split = splitting.result()
    if not any(sample.truth for sample in split.train):
        raise BoxwoodError(
            f"{data} has no boxes on its training pictures. Label some, or name another --train-split."
        )
    say(f"Training on {split.description}.")

    record = run(request, dataset.classes, split, out, clock)
    record.write()
    say("\n".join(record.closing_lines((split.validation or split.train)[0].path.parent)))
    return record
