"""`check --suspects`, from a data set to its findings and their page."""

from pathlib import Path

from boxwood.data.checks import counted, findings_of
from boxwood.data.classes import ClassChoice
from boxwood.data.reading import read_dataset
from boxwood.data.splits import screened
from boxwood.garbage import collector_paused
from boxwood.progress import progress_bar, say
from boxwood.suspects.findings import SuspectFindings
from boxwood.suspects.folds import make_folds
from boxwood.suspects.page import page_path, write_suspects
from boxwood.suspects.ranking import rank
from boxwood.training.clock import Clock
from boxwood.training.meter import Meter
from boxwood.training.request import Request

COMPARING_SHARE = 0.5  # of the budget, at most
EXIT_SECONDS = 1
SETTINGS = {"tune_backbone": False}  # however long the time, so that the heads share cached features


def search(
    request: Request,
    data: Path,
    out: Path | None,
    *,
    format: str | None,
    classes: ClassChoice | None,
    started: float,
) -> SuspectFindings:
    clock = Clock(started, request.seconds)
    dataset = read_dataset(data, format=format, classes=classes)
    page = page_path(out, data, dataset)
    with progress_bar() as update:
        meter = Meter(clock, update)
        report = meter.phase()

        def watch(fraction: float) -> None:
            report("comparing the pictures", fraction)
            if clock.spent() > COMPARING_SHARE * clock.budget:
                raise clock.too_short(4 * clock.spent() / fraction)

        dataset, prints = screened(dataset, dataset.samples, watch)
        findings, folds = findings_of(dataset, prints), make_folds(dataset, prints)
        say(f"Judging {counted(findings.images, 'picture')} by {counted(len(folds), 'head')}.")
        with collector_paused():
            from boxwood.suspects.judging import judge  # late, so that a mistake above is answered at once
        found = judge(request, dataset, folds, meter)
    judgeable = sum(len(fold.judged) for fold in folds)
    if alone := findings.images - judgeable:
        say(f"{counted(alone, 'picture')} cannot be judged: too few of the others differ and have boxes.")
    if len(found) < judgeable:
        say(f"There was time for only {len(found):,} of {judgeable:,} pictures. More --time judges all.")
    result = SuspectFindings(**vars(findings), suspects=tuple(rank(found)), judged=len(found), page=page)
    write_suspects(result, dataset, lambda: clock.left() > EXIT_SECONDS)
    return result
