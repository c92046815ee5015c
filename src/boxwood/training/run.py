"""One run, from a split data set to a saved model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import torch

from boxwood.data.dataset import Sample
from boxwood.data.splits import TrainingSplit
from boxwood.inference.model_file import MODEL_NAME
from boxwood.models.graph import weights_of
from boxwood.progress import say
from boxwood.training.assembly import Assembly
from boxwood.training.examples import digest_of
from boxwood.training.features import CachedFeatures, FeatureSource, LiveFeatures
from boxwood.training.loop import Learner
from boxwood.training.meter import Meter
from boxwood.training.origin import Origin
from boxwood.training.phases import Phases
from boxwood.training.plan import make_plan
from boxwood.training.preparation import Preparation
from boxwood.training.record import Record, ValidationRecord
from boxwood.training.request import Request
from boxwood.training.run_folder import CHECKPOINT_NAME
from boxwood.training.validation import Validation


def run(
    request: Request, origin: Origin, classes: tuple[str, ...], split: TrainingSplit, out: Path, meter: Meter
) -> Record:
    clock = meter.clock
    samples = split.train + (split.validation if split.held_out else ())
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(request.seed)
        with clock.stage("setup"):
            plan = make_plan(request, origin.recipe, samples, clock)
            assembly = Assembly(plan.recipe, classes, origin.inheritance)
            source = _feature_source(assembly, plan.device)
            learner = Learner(plan.recipe, assembly.network, source, request.seed)

        with clock.stage("features"):
            preparation = Preparation(plan.recipe, source, clock, meter)
            unseen = _not_yet_learnt(split.validation, origin)
            scored = preparation.validation(_shuffled(unseen, request.seed))
            pools = preparation.training(_shuffled(samples, request.seed), plan.most_views)
        if len(pools) < len(samples):
            say(f"There is time for only {len(pools):,} of {len(samples):,} pictures. More --time uses all.")
        learnt = origin.learnt | {pool.picture.digest for pool in pools}
        checkpoint = partial(assembly.save, out / CHECKPOINT_NAME, origin.threshold, learnt)
        held_out = set(split.validation if scored else ())
        validation = Phases(learner, meter, plan.steps, checkpoint).run(pools, held_out, scored)

    with clock.stage("saving"):
        threshold = validation.threshold(origin.threshold) if validation else origin.threshold
        assembly.save(out / MODEL_NAME, threshold, learnt)
        (out / CHECKPOINT_NAME).unlink(missing_ok=True)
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
        pictures=validation.scores.images,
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


def _not_yet_learnt(samples: Sequence[Sample], origin: Origin) -> Sequence[Sample]:
    if not origin.learnt:
        return samples
    unseen = [sample for sample in samples if digest_of(sample.path) not in origin.learnt]
    if seen := len(samples) - len(unseen):
        say(f"The earlier model has learnt {seen:,} of the validation pictures, so those are not scored.")
    return unseen


def _shuffled(samples: Sequence[Sample], seed: int) -> list[Sample]:
    """So that the part which a short run has time for is a fair one."""
    return [samples[index] for index in np.random.default_rng(seed).permutation(len(samples))]
