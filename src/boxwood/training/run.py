"""One run, from a split data set to a saved model."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import msgspec
import torch
from msgspec.structs import replace

from boxwood.data.dataset import Sample
from boxwood.errors import BoxwoodError
from boxwood.inference.model_file import MODEL_NAME, digest_of
from boxwood.machine import leads
from boxwood.models import team
from boxwood.models.pretrained import read_locally
from boxwood.models.recipes.recipe import Recipe
from boxwood.progress import say
from boxwood.training.assembly import Assembly
from boxwood.training.checkpoints import Keeper, Position, take_up
from boxwood.training.closing import close, seconds_to_close
from boxwood.training.features import CachedFeatures, feature_source
from boxwood.training.job import Job
from boxwood.training.loop import Diverged, Learner
from boxwood.training.meter import Meter
from boxwood.training.origin import Origin
from boxwood.training.phases import Phases
from boxwood.training.plan import make_plan
from boxwood.training.preparation import Preparation, shuffled
from boxwood.training.ready_plans import note_plan
from boxwood.training.record import Record
from boxwood.training.rounds import Rounds
from boxwood.training.run_folder import CHECKPOINT_NAME, unfinished
from boxwood.training.terms import Terms


def run(job: Job, origin: Origin, meter: Meter) -> Record:
    request, split, clock = job.request, job.split, meter.clock
    with torch.random.fork_rng(devices=[]), read_locally(request.backbone_files), ExitStack() as stack:
        with clock.stage("setup"):
            plan = make_plan(request, origin.recipe, job.samples, clock, settled=job.earlier is not None)
            torch.manual_seed(plan.seed)
            assembly = Assembly(plan.recipe, job.terms.contents.classes, origin.inheritance)
            source = feature_source(assembly, plan.device)
            learner = Learner(plan.recipe, assembly.network, source, plan.seed)
            if isinstance(source, CachedFeatures):
                note_plan(plan.recipe, source)
        terms = job.terms if job.earlier else _settled(job.terms, plan.recipe, plan.seed, clock.budget)
        if leads() and not job.has_checkpoint:
            stack.enter_context(unfinished(job.out, terms))
        stack.enter_context(meter.interruption.put_off())

        preparation = Preparation(plan.recipe, source, shuffled(job.samples, plan.seed), meter)
        validation = shuffled(split.validation, plan.seed)
        position = _position(job, origin, learner, preparation, validation)
        keeper = Keeper(assembly, learner, origin, position, job.out, meter)
        keeper.pause()

        rounds = Rounds(preparation, plan.steps, [validation[at] for at in position.scored])
        closing = seconds_to_close(assembly.network, len(rounds.scored), clock, reopens=job.reopens)
        closing *= 2 if job.overwrites_its_origin else 1
        with _failures_explained(keeper):
            Phases(rounds, keeper, set(split.validation if rounds.scored else ()), closing).run()
            learner.check_weights()
        if job.overwrites_its_origin:
            keeper.save()
        record = close(keeper, rounds, terms, job)
        team.wait_for_all()  # each may go on to open the model
        return record


def _settled(terms: Terms, recipe: Recipe, seed: int, budget: float) -> Terms:
    seconds = budget if budget < float("inf") else None
    request = replace(terms.request, recipe=recipe.name, settings=msgspec.to_builtins(recipe), seed=seed)
    return replace(terms, request=replace(request, seconds=seconds))


def _position(
    job: Job, origin: Origin, learner: Learner, preparation: Preparation, validation: Sequence[Sample]
) -> Position:
    """The checkpoint's, or else the start, with as many validation pictures ready as there is time for."""
    clock = preparation.meter.clock
    if job.has_checkpoint:
        assert origin.inheritance
        position = take_up(learner, origin.inheritance.weights, job.out / CHECKPOINT_NAME)
        clock.budget = min(clock.budget, clock.spent() + position.seconds_left)
        say(f"Resuming after {len(position.losses):,} steps, at {position.progress:.0%} of the schedule.")
        return position
    with clock.stage("features"):
        learnt = origin.learnt
        unseen = [
            at for at, each in enumerate(validation) if not learnt or digest_of(each.path) not in learnt
        ]
        if seen := len(validation) - len(unseen):
            say(f"The earlier model has learnt {seen:,} of the validation pictures, so those are not scored.")
        return Position(scored=unseen[: preparation.validation([validation[at] for at in unseen])])


@contextmanager
def _failures_explained(keeper: Keeper) -> Iterator[None]:
    try:
        yield
    except Diverged as error:
        step = keeper.learner.last_good.step
        if step and (model := keeper.leave_model()):
            raise BoxwoodError(f"{error} The last good model, of {step:,} steps, is {model}.") from error
        if leads() and (keeper.out / MODEL_NAME).exists():
            raise BoxwoodError(f"{error} The earlier model in {keeper.out} is as it was.") from error
        raise
    except torch.OutOfMemoryError as error:
        batch = keeper.learner.recipe.batch
        raise BoxwoodError(
            f"A batch of {batch} does not fit in the GPU's memory. "
            f"Give --set batch={max(1, batch // 2)}, or a smaller --size."
        ) from error
