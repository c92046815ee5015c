"""The opening of a run: reading, and refusing what can be, before torch's seconds of importing."""

import gc
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, TypeVar, cast

from boxwood.data.checks import summary
from boxwood.data.classes import ClassChoice
from boxwood.data.dataset import Dataset
from boxwood.data.reading import read_dataset
from boxwood.data.splits import TrainingSplit, training_split
from boxwood.errors import BoxwoodError
from boxwood.garbage import collector_paused
from boxwood.machine import leads, under_torchrun
from boxwood.progress import duration, progress_bar, say
from boxwood.report.page import REPORT_NAME
from boxwood.training.clock import Clock
from boxwood.training.job import Job, remainder
from boxwood.training.meter import Meter
from boxwood.training.record import Record, read_record
from boxwood.training.request import DataChoice, Request
from boxwood.training.run_folder import CHECKPOINT_NAME, find_earlier, run_folder
from boxwood.training.terms import Contents, Earlier, Terms

if TYPE_CHECKING:
    from boxwood.training.origin import Origin

SPLITTING_SHARE = 0.7  # of the budget, at most

Value = TypeVar("Value")


def start(
    asked: Request,
    data: Path,
    out: Path | None,
    *,
    format: str | None,
    classes: ClassChoice | None,
    overwrite: bool,
    resume: bool,
    started: float,
    reopens: bool,
) -> Record:
    """`reopens` leaves time for the caller to open the model."""
    if resume and overwrite:
        raise BoxwoodError("--resume continues a run, and --overwrite replaces it. Give only one.")
    request = asked = asked.with_paths_settled()
    choice = DataChoice.of(data, format, classes)
    with ExitStack() as stack:
        if under_torchrun():
            _join_the_others(asked.device, stack)
        earlier = _from_leader(find_earlier(out, data) if resume and leads() else None, Earlier | None)
        terms = earlier.continued(asked, choice) if earlier else None
        if earlier and terms:
            request, choice, out = remainder(terms, earlier), terms.data, Path(earlier.folder)

        clock = Clock(started, request.seconds)
        with clock.stage("reading"):
            dataset = read_dataset(data, format=choice.format, classes=choice.classes)
        if leads():
            out = stack.enter_context(
                run_folder(out, data, dataset, overwrite=overwrite, resuming=bool(earlier))
            )
        out = Path(_from_leader(str(out), str))
        if overwrite and Path(asked.start_from or "").resolve() == (out / CHECKPOINT_NAME).resolve():
            raise BoxwoodError(
                f"--overwrite would delete {out / CHECKPOINT_NAME} before this run had saved anything. "
                "Give another --out."
            )
        say("\n".join(summary(dataset)))
        if resume and not earlier:
            say(f"There is nothing in {out} to resume.")
        say("Starting" + (f", {duration(clock.left())} left." if clock.timed and not earlier else "."))
        meter = Meter(clock, stack.enter_context(progress_bar()))
        split, contents, origin = _look_while_importing(request, dataset, meter, stack)
        terms = terms or Terms(request=request, data=choice, contents=contents)
        job = Job(
            request=request, terms=terms, earlier=earlier, split=split, data=data, out=out, reopens=reopens
        )
        _refuse_changes(job, asked, contents, origin)
        if earlier and earlier.has_done(terms):
            say(f"{out} has finished. To extend it, give a larger total of --time or --epochs.")
            record = _from_leader(read_record(out) if leads() else None, Record)
        else:
            from boxwood.training.run import run

            say(f"Training on {split.description}.")
            record = run(job, origin, meter)
    say("\n".join(record.closing_lines(out / REPORT_NAME, (split.validation or split.train)[0].path.parent)))
    return record


def _join_the_others(device: str | None, stack: ExitStack) -> None:
    from boxwood.models import team
    from boxwood.training.devices import find_device

    stack.enter_context(team.joined(find_device(device)))


def _from_leader(value: Value | None, kind: Any) -> Value:
    """What the first process says, without importing torch for a lone one."""
    if not under_torchrun():
        return cast(Value, value)
    from boxwood.models import team

    return team.told(value, kind)


def _look_while_importing(
    request: Request, dataset: Dataset, meter: Meter, stack: ExitStack
) -> tuple[TrainingSplit, Contents, "Origin"]:
    """Splitting decodes every picture to find near-copies, on the cores that importing leaves idle."""
    abandoned = Event()
    with ThreadPoolExecutor(1) as background:
        looking = background.submit(_look, request, dataset, meter, abandoned)
        try:
            with meter.clock.stage("imports"), collector_paused():
                import boxwood.training.run  # noqa: F401
                from boxwood.training.origin import find_origin

                if not gc.get_freeze_count():  # searching torch's objects would take half a second of the run
                    gc.freeze()
                    stack.callback(gc.unfreeze)
            origin = find_origin(request)
            with meter.clock.stage("reading"):
                return *looking.result(), origin
        finally:
            abandoned.set()


def _refuse_changes(job: Job, asked: Request, contents: Contents, origin: "Origin") -> None:
    if job.earlier:
        job.earlier.refuse_other_contents(contents)
        job.earlier.refuse_other_settings(origin.as_planned(asked.settings, job.samples))
    if under_torchrun() and (changes := _from_leader(contents, Contents).changes_to(contents)):
        raise BoxwoodError(
            f"The pictures in {job.data} differ from the first machine's: {'; '.join(changes)}. "
            "Copy the same data to each."
        )


def _look(
    request: Request, dataset: Dataset, meter: Meter, abandoned: Event
) -> tuple[TrainingSplit, Contents]:
    clock, report = meter.clock, meter.phase()

    def watch(fraction: float) -> None:
        if abandoned.is_set():
            raise CancelledError
        report("comparing the pictures", fraction)
        needed = clock.spent() / fraction
        # The first seconds are shared with the import, and would foretell too much.
        if clock.spent() > 0.4 * clock.budget and needed > SPLITTING_SHARE * clock.budget:
            raise clock.too_short(4 * needed)

    split = training_split(dataset, request.train_split, request.seed or 0, watch)
    if not any(sample.truth for sample in split.train):
        raise BoxwoodError(
            f"{dataset.root} has no boxes on its training pictures. Label some, or change --train-split."
        )
    return split, Contents.of(dataset, split)
