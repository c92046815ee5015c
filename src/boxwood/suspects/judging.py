"""Training one head a fold on shared features, for detections on the pictures that it did not see."""

import math
import time
from collections.abc import Callable, Iterator, Sequence

import torch

from boxwood.data.dataset import Dataset, Sample
from boxwood.detections import Detections
from boxwood.models.pretrained import read_locally
from boxwood.suspects.folds import Fold
from boxwood.training.assembly import Assembly
from boxwood.training.clock import Clock
from boxwood.training.features import CachedFeatures, feature_source
from boxwood.training.loop import Learner
from boxwood.training.meter import Meter
from boxwood.training.origin import find_origin
from boxwood.training.plan import make_plan
from boxwood.training.preparation import Pool, Preparation, shuffled
from boxwood.training.ready_plans import note_plan
from boxwood.training.request import Request
from boxwood.training.rounds import Rounds
from boxwood.training.schedule import StepSchedule, TimeSchedule
from boxwood.training.validation import detect

CLOSING_SECONDS, CLOSING_SHARE = 1.5, 0.03  # their sum is left to rank, draw the page and exit
JUDGING_SHARE = 0.5  # of a fold's time, at most
PICTURES_TIMED = 3


def judge(
    request: Request, dataset: Dataset, folds: Sequence[Fold], meter: Meter
) -> dict[Sample, Detections]:
    """Detections at every score, on as many pictures as time allows."""
    clock, origin = meter.clock, find_origin(request)
    with torch.random.fork_rng(devices=[]), read_locally(request.backbone_files):
        plan = make_plan(request, origin.recipe, dataset.samples, clock)
        torch.manual_seed(plan.seed)
        assembly = Assembly(plan.recipe, dataset.classes, origin.inheritance)
        network, source = assembly.network, feature_source(assembly, plan.device)
        if isinstance(source, CachedFeatures):
            note_plan(plan.recipe, source)  # so that a check of the mended labels finds these features
        preparation = Preparation(plan.recipe, source, shuffled(dataset.samples, plan.seed), meter)
        pools = Rounds(preparation, plan.steps).only()
        state = [*network.parameters(), *network.buffers()]  # `state_dict` leaves out some that learn
        untaught = [tensor.detach().clone() for tensor in state]

        def detections(pool: Pool) -> Detections:
            return detect(network, source, pool.picture.plain(plan.recipe))

        closing = CLOSING_SECONDS + CLOSING_SHARE * clock.budget if clock.timed else 0
        seconds_each = _seconds_each(detections, pools) if clock.timed else 0
        found: dict[Sample, Detections] = {}
        for done, fold in enumerate(folds):
            report = _reporter(meter, done, len(folds))
            learnt = [pool for pool in pools if pool.picture.sample in fold.learnt]
            judged = [pool for pool in pools if pool.picture.sample in fold.judged]
            if not learnt:
                continue
            if plan.steps is None:
                seconds = (clock.left() - closing) / (len(folds) - done)
                learning = seconds - min(1.3 * seconds_each * len(judged), JUDGING_SHARE * seconds)
                schedule = _lasting(learning, clock, step_seconds=plan.recipe.batch * seconds_each)
            else:
                schedule = StepSchedule(math.ceil(plan.steps * len(learnt) / len(pools))).until(1, 0)
            for tensor, first in zip(state, untaught, strict=True):
                tensor.detach().copy_(first)
            learner = Learner(plan.recipe, network, source, plan.seed)
            learner.learn(learnt, schedule, report)
            for pool in judged:
                if learner.losses and clock.left() > closing:
                    found[pool.picture.sample] = detections(pool)
                    report("judging pictures", 1)
    if not found:
        raise clock.too_short(2 * clock.budget)
    return found


def _seconds_each(work: Callable[[Pool], object], pools: Sequence[Pool]) -> float:
    """The least of a few tries, since the first also prepares the kernels."""
    seconds = []
    for pool in pools[:PICTURES_TIMED]:
        start = time.monotonic()
        work(pool)
        seconds.append(time.monotonic() - start)
    return min(seconds, default=0)


def _lasting(seconds: float, clock: Clock, step_seconds: float) -> Iterator[float]:
    return TimeSchedule(clock, step_seconds).until(1, clock.left() - seconds)


def _reporter(meter: Meter, done: int, count: int) -> Callable[[str, float], None]:
    report = meter.phase()
    return lambda doing, fraction: report(f"head {done + 1} of {count}: {doing}", fraction)
