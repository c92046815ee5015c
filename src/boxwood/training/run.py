"""One run, from a split data set to a saved model."""

import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import torch

from boxwood.data.dataset import Sample
from boxwood.data.splits import TrainingSplit
from boxwood.evaluation.threshold import DEFAULT_THRESHOLD
from boxwood.inference.model_file import MODEL_NAME
from boxwood.models.graph import weights_of
from boxwood.models.network import Network
from boxwood.progress import progress_bar, say
from boxwood.training.assembly import Assembly
from boxwood.training.clock import Clock
from boxwood.training.examples import Example
from boxwood.training.features import CachedFeatures, FeatureSource, LiveFeatures
from boxwood.training.loop import Learner
from boxwood.training.meter import Meter
from boxwood.training.plan import Plan, make_plan
from boxwood.training.preparation import Pool, Preparation
from boxwood.training.record import Record, ValidationRecord
from boxwood.training.request import Request
from boxwood.training.schedule import StepSchedule, TimeSchedule
from boxwood.training.validation import Validation, detect, validate

HELD_OUT_UNTIL = 0.85  # of the schedule
VALIDATION_SHARE = 0.08  # of the time that is left when learning begins


def run(request: Request, classes: tuple[str, ...], split: TrainingSplit, out: Path, clock: Clock) -> Record:
    samples = split.train + (split.validation if split.held_out else ())
    with progress_bar() as update, torch.random.fork_rng(devices=[]):
        torch.manual_seed(request.seed)
        with clock.stage("setup"):
            plan = make_plan(request, samples, clock)
            assembly = Assembly(plan.recipe, classes, plan.inheritance)
            source = _feature_source(assembly, plan.device)
            learner = Learner(plan.recipe, assembly.network, source, request.seed)
        meter = Meter(clock, update)

        with clock.stage("features"):
            preparation = Preparation(plan.recipe, source, clock, meter)
            held = preparation.validation(_shuffled(split.validation, request.seed))
            pools = preparation.training(_shuffled(samples, request.seed), plan.most_views)
        if len(pools) < len(samples):
            say(
                f"There is time for only {len(pools):,} of {len(samples):,} pictures. Give more --time to use all."
            )
        validation = _learn(learner, plan, pools, held, meter)

    with clock.stage("saving"):
        threshold = validation.threshold if validation else DEFAULT_THRESHOLD
        assembly.save(out / MODEL_NAME, threshold)
    losses = learner.losses
    return Record(
        run=str(out),
        recipe=plan.recipe.name,
        settings=msgspec.to_builtins(plan.recipe),
        seed=request.seed,
        classes=classes,
        split=split.description,
        pictures=len(pools),
        views=sum(pool.views or 0 for pool in pools) or None,
        steps=len(losses),
        epochs=round(len(losses) * plan.recipe.batch / len(pools), 1),
        losses=[round(float(part.mean()), 4) for part in np.array_split(losses, min(100, len(losses)))],
        validation=_validation_record(validation, split) if validation else None,
        threshold=threshold,
        seconds={stage: round(seconds, 2) for stage, seconds in clock.stages.items()},
    )


def _validation_record(validation: Validation, split: TrainingSplit) -> ValidationRecord:
    return ValidationRecord(
        pictures=validation.pictures,
        before_learning_them=split.held_out,
        leaks=[str(leak) for leak in split.leaks],
        scores=validation.scores.to_dict(),
    )


def _feature_source(assembly: Assembly, device: torch.device) -> FeatureSource:
    network = assembly.network
    assembly.move_to(device)
    if network.frozen:
        return CachedFeatures(assembly.graphs.backbone, weights_of(network), device)
    return LiveFeatures(network.backbone, device)


def _learn(
    learner: Learner, plan: Plan, pools: list[Pool], held: list[Example], meter: Meter
) -> Validation | None:
    """Pictures that both validate and train are kept back until they have been scored."""
    clock = meter.clock
    validating = {example.picture.sample for example in held}
    open_pools = [pool for pool in pools if pool.picture.sample not in validating]
    kept_back = [pool for pool in pools if pool.picture.sample in validating]
    closing = _seconds_to_close(learner.network, clock)
    if not open_pools:
        raise clock.too_short(2 * clock.spent())

    picture_seconds = 0.0
    if clock.timed:
        with clock.stage("validation"):
            picture_seconds = _seconds_to_detect(learner, open_pools[0].picture.plain(plan.recipe))
        held = held[: max(1, int(VALIDATION_SHARE * clock.left() / picture_seconds))]
        step_seconds = 2 * plan.recipe.batch * picture_seconds  # a backward pass costs about two forward ones
        if clock.left() < closing + step_seconds:
            raise clock.too_short(2 * clock.spent() + 10 * step_seconds)

    schedule = TimeSchedule(clock) if plan.steps is None else StepSchedule(plan.steps)
    report = meter.phase()
    with clock.stage("learning"):
        first = schedule.until(
            HELD_OUT_UNTIL if kept_back else 1, closing + 1.3 * len(held) * picture_seconds
        )
        learner.learn(open_pools, first, report)
    with clock.stage("validation"):
        validation = validate(learner.network, learner.source, held)
    if kept_back:
        with clock.stage("learning"):  # twice an epoch, since they have so few epochs left
            learner.learn(open_pools + 2 * kept_back, schedule.until(1, closing), report)
    if not learner.losses:
        raise clock.too_short(2 * clock.spent())
    return validation


def _seconds_to_close(network: Network, clock: Clock) -> float:
    """To save the model, open it again and exit. The time that setting up took shows the machine's pace."""
    weights = sum(each.numel() for each in network.state_dict().values())
    return 0.3 + 0.4 * clock.stages["setup"] + 2.5e-8 * weights


def _seconds_to_detect(learner: Learner, example: Example) -> float:
    detect(learner.network, learner.source, example)  # the first call also prepares the kernels
    start = time.monotonic()
    detect(learner.network, learner.source, example)
    return max(time.monotonic() - start, 1e-3)


def _shuffled(samples: Sequence[Sample], seed: int) -> list[Sample]:
    """So that the part which a short run has time for is a fair one."""
    return [samples[index] for index in np.random.default_rng(seed).permutation(len(samples))]
