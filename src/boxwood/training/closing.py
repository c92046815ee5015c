"""The end of a run: its scores and threshold, and the files that it leaves."""

from collections.abc import Sequence

import numpy as np

from boxwood.data.dataset import Sample
from boxwood.data.splits import TrainingSplit
from boxwood.evaluation.diagnosis import Diagnosis, diagnose
from boxwood.evaluation.threshold import best_threshold
from boxwood.inference.model_file import MODEL_NAME
from boxwood.machine import leads
from boxwood.models.network import Network
from boxwood.report.page import REPORT_NAME, write_report
from boxwood.report.subject import Subject, Training
from boxwood.report.wording import option_words, reading_options
from boxwood.training.checkpoints import Keeper
from boxwood.training.clock import Clock
from boxwood.training.job import Job
from boxwood.training.record import Record, ValidationRecord
from boxwood.training.rounds import Rounds
from boxwood.training.run_folder import mark_finished
from boxwood.training.scoring import unpacked
from boxwood.training.terms import Terms

EXIT_SECONDS = 0.3


def seconds_to_close(network: Network, scored: int, clock: Clock, *, reopens: bool) -> float:
    """To score, save and exit, and first to open the model again if `reopens`."""
    weights = sum(each.numel() for each in network.state_dict().values())
    spare = EXIT_SECONDS + min(0.01 * clock.budget, 3)
    # Setting up showed the machine's pace.
    saving = (0.4 if reopens else 0.2) * clock.stages["setup"] + (2.5e-8 if reopens else 0.8e-8) * weights
    return spare + saving + 0.05 + 0.001 * scored + _seconds_to_report(clock)


def close(keeper: Keeper, rounds: Rounds, terms: Terms, job: Job) -> Record:
    clock, out, split = keeper.meter.clock, keeper.out, job.split
    with clock.stage("validation"):
        diagnosis = _diagnosis(rounds.scored, keeper.position.found or {}, keeper.threshold)
    threshold = diagnosis.threshold if diagnosis else keeper.threshold
    if leads():
        with clock.stage("saving"):
            keeper.assembly.save(out / MODEL_NAME, threshold, frozenset(keeper.learnt))
    record = _record(keeper, rounds, terms, split, diagnosis, threshold)
    if leads():
        training = Training(
            split=split.description,
            pictures=record.pictures,
            offered=len(rounds.preparation.samples),
            epochs=record.epochs,
            losses=record.losses,
            seconds=record.seconds,
            learnt_afterwards=split.held_out,
            validation_pictures=len(split.validation),
            options=_options(job),
        )
        leaking = {leak.file for leak in split.leaks}
        subject = Subject(
            data=job.data,
            reading=reading_options(terms.data.format, terms.data.classes),
            model=str(out),
            recipe=record.recipe,
            threshold=threshold,
            training=training,
            leaking=leaking,
        )
        seconds = min(_seconds_to_report(clock), clock.left() - EXIT_SECONDS) if clock.timed else None
        write_report(out / REPORT_NAME, subject, diagnosis, seconds=seconds)
        record.write()
        mark_finished(out)
    return record


def _options(job: Job) -> list[str]:
    """For a longer run of the same kind."""
    asked = job.terms.request
    options = {"--model": asked.recipe, "--train-split": asked.train_split, "--from": asked.start_from}
    settings = {key: asked.backbone_files.get(str(value), value) for key, value in asked.settings.items()}
    return option_words(options, settings)


def _seconds_to_report(clock: Clock) -> float:
    return min(max(0.12, 0.015 * clock.budget), 10)


def _diagnosis(scored: Sequence[Sample], packed: dict[int, bytes], threshold: float) -> Diagnosis | None:
    """None where the pictures hold nothing to find."""
    samples = [scored[at] for at in packed]
    if not any(sample.truth for sample in samples):
        return None
    found = [unpacked(each, samples[0].truth.classes) for each in packed.values()]
    threshold = round(best_threshold([sample.truth for sample in samples], found, default=threshold), 3)
    diagnosis = diagnose(samples, found, threshold)
    return diagnosis if diagnosis.scores.objects else None


def _validation_record(diagnosis: Diagnosis, split: TrainingSplit) -> ValidationRecord:
    return ValidationRecord(
        pictures=diagnosis.scores.images,
        before_learning_them=split.held_out,
        leaks=[str(leak) for leak in split.leaks],
        scores=diagnosis.scores.to_dict(),
        **diagnosis.to_dict(),
    )


def _record(
    keeper: Keeper,
    rounds: Rounds,
    terms: Terms,
    split: TrainingSplit,
    diagnosis: Diagnosis | None,
    threshold: float,
) -> Record:
    learner, views = keeper.learner, keeper.position.reached
    losses, pictures = learner.losses, min(views, len(rounds.preparation.samples))
    return Record(
        run=str(keeper.out),
        data=terms.data,
        recipe=learner.recipe.name,
        settings=dict(terms.request.settings),
        seed=learner.seed,
        device=learner.source.device.type,
        classes=terms.contents.classes,
        split=split.description,
        pictures=pictures,
        views=views if rounds.preparation.cached or learner.recipe.views == 1 else None,
        steps=len(losses),
        epochs=round(len(losses) * learner.recipe.batch / pictures, 1),
        losses=[round(float(part.mean()), 4) for part in np.array_split(losses, min(100, len(losses)))],
        validation=_validation_record(diagnosis, split) if diagnosis else None,
        threshold=threshold,
        seconds={stage: round(seconds, 2) for stage, seconds in keeper.meter.clock.stages.items()},
    )
