"""The opening of a run: reading, and refusing what can be, before torch's seconds of importing."""

from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path
from threading import Event

import msgspec

from boxwood.data.checks import summary
from boxwood.data.classes import ClassChoice
from boxwood.data.dataset import Dataset
from boxwood.data.reading import read_dataset
from boxwood.data.splits import TrainingSplit, training_split
from boxwood.errors import BoxwoodError
from boxwood.garbage import collector_paused
from boxwood.progress import duration, progress_bar, say
from boxwood.training.clock import Clock
from boxwood.training.meter import Meter
from boxwood.training.record import Record
from boxwood.training.request import DataChoice, Request
from boxwood.training.run_folder import run_folder

SPLITTING_SHARE = 0.7  # of the budget, at most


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
    with run_folder(out, data, dataset, overwrite=overwrite) as folder:
        say("\n".join(summary(dataset)))
        say("Starting" + (f", {duration(clock.left())} left." if clock.timed else "."))
        with progress_bar() as update:
            meter, abandoned = Meter(clock, update), Event()
            # Splitting decodes every picture to find near-copies, on the cores that importing leaves idle.
            with ThreadPoolExecutor(1) as background:
                splitting = background.submit(_split, request, dataset, meter, abandoned)
                try:
                    with clock.stage("imports"), collector_paused():
                        from boxwood.training.origin import find_origin
                        from boxwood.training.run import run
                    origin = find_origin(request)
                    with clock.stage("reading"):
                        split = splitting.result()
                finally:
                    abandoned.set()
            say(f"Training on {split.description}.")
            record = run(request, origin, dataset.classes, split, folder, meter)
        record.data = DataChoice(str(data.absolute()), format, msgspec.to_builtins(classes))
        record.write()
    say("\n".join(record.closing_lines((split.validation or split.train)[0].path.parent)))
    return record


def _split(request: Request, dataset: Dataset, meter: Meter, abandoned: Event) -> TrainingSplit:
    clock, report = meter.clock, meter.phase()

    def watch(fraction: float) -> None:
        if abandoned.is_set():
            raise CancelledError
        report("comparing the pictures", fraction)
        needed = clock.spent() / fraction
        # The first seconds are shared with the import, and would foretell too much.
        if clock.spent() > 0.4 * clock.budget and needed > SPLITTING_SHARE * clock.budget:
            raise clock.too_short(4 * needed)

    split = training_split(dataset, request.train_split, request.seed, watch)
    if not any(sample.truth for sample in split.train):
        raise BoxwoodError(
            f"{dataset.root} has no boxes on its training pictures. Label some, or change --train-split."
        )
    return split
