"""Learning round by round, validating, then learning the held-out pictures too, all within the time."""

from collections.abc import Collection, Iterator, Sequence

from boxwood.data.dataset import Sample
from boxwood.models import team
from boxwood.progress import say
from boxwood.training.checkpoints import Keeper
from boxwood.training.preparation import VALIDATION_SHARE, Pool
from boxwood.training.rehearsal import rehearse
from boxwood.training.rounds import Pace, Round, Rounds
from boxwood.training.schedule import StepSchedule, TimeSchedule
from boxwood.training.scoring import detect_on, seconds_to_detect

HELD_OUT_UNTIL = 0.85  # of the schedule
STEPS_TO_PACE = 3


class Phases:
    """All that says how far it has come is in `keeper.position`, so that it can go on from any checkpoint."""

    def __init__(self, rounds: Rounds, keeper: Keeper, held_out: Collection[Sample], closing: float) -> None:
        """`closing` is the seconds to leave on the clock."""
        self.rounds, self.keeper, self.held_out = rounds, keeper, held_out
        self.closing = team.most(closing)
        self.learner, self.position, self.preparation = keeper.learner, keeper.position, rounds.preparation
        self.clock = keeper.meter.clock
        self._schedule: StepSchedule | TimeSchedule | None = None

    def run(self) -> None:
        """No held-out picture is learnt before the score, even one not scored: it may be a near-copy."""
        position = self.position
        if self.rounds.steps is not None:  # a batch too large is refused before all its views are made
            firsts = range(min(2, len(self.preparation.samples)))
            self.preparation.views(firsts)
            self._scheduled(self.preparation.pools(firsts))
        while (current := self._round()).end < 1:
            pools = self.preparation.pools(current.numbers)
            self._learn(self._open(pools), current.end, self._reserve() + current.later)
            position.round, position.reached = None, current.stop

        pools, count = self.preparation.pools(current.numbers), len(self.preparation.samples)
        if current.stop < count:
            say(f"There is time for only {current.stop:,} of {count:,} pictures. More --time uses all.")
        kept_back = self._kept_back(pools, current)
        if position.found is None:
            self._learn(self._open(pools), HELD_OUT_UNTIL if kept_back else 1, self._reserve())
            self._validate()
        if kept_back:  # twice an epoch, since they have so few epochs left
            self._learn(self._open(pools) + 2 * kept_back, 1, self.closing)
        if not self.learner.losses:
            raise self.clock.too_short(2 * self.clock.spent())
        position.reached = current.stop

    def _round(self) -> Round:
        position = self.position
        with self.clock.stage("features"):
            if position.round:
                self.rounds.prepare_again(position.round)
            current = position.round or self.rounds.prepare(position.reached, position.progress, self._pace)
        self.keeper.pause()
        if not position.round:
            position.round, position.since = current, len(self.learner.losses)
        return current

    def _open(self, pools: list[Pool]) -> list[Pool]:
        return [pool for pool in pools if pool.picture.sample not in self.held_out]

    def _kept_back(self, pools: list[Pool], last: Round) -> list[Pool]:
        """The last round's held-out pictures, and those that earlier rounds passed over."""
        kept = {pool.picture.sample: pool for pool in pools if pool.picture.sample in self.held_out}
        for sample in self.preparation.samples[: last.start]:
            if sample in self.held_out:
                kept.setdefault(sample, Pool(self.preparation.picture(sample), range(1)))
        return list(kept.values())

    def _learn(self, pools: list[Pool], until: float, seconds_after: float, steps: int | None = None) -> None:
        if not pools:  # a later round may hold only held-out pictures
            if self.learner.losses:
                return
            raise self.clock.too_short(2 * self.clock.spent())
        report = self.keeper.meter.phase(self.position.progress)

        def after_step(doing: str, progress: float) -> None:
            self.position.progress = progress
            report(doing, progress)
            self.keeper.pause()

        with self.clock.stage("learning"):
            points: Iterator[float] = self._scheduled(pools).until(until, seconds_after)
            if steps:
                points = (point for point, _ in zip(points, range(steps), strict=False))
            self.keeper.learnt.update(pool.picture.digest for pool in pools)
            self.learner.learn(pools, points, after_step, self.position.since)

    def _pace(self, pools: list[Pool]) -> Pace:
        """The run's first steps are taken early, since their speed says how many views it can use."""
        if self._schedule is None:
            self._learn(self._open(pools), HELD_OUT_UNTIL, self.closing, STEPS_TO_PACE)
        seconds = self._schedule.step_seconds if isinstance(self._schedule, TimeSchedule) else 0
        return Pace(seconds / self.learner.recipe.batch, self._reserve())

    def _reserve(self) -> float:
        """Seconds for validating and closing."""
        position, scored = self.position, self.rounds.scored
        if position.validating is None:
            with self.clock.stage("validation"):
                timed = self.clock.timed and scored
                each = seconds_to_detect(scored[0], self.learner, self.preparation) if timed else 0
            wanted = team.most(each) * len(scored) / team.size()
            position.validating = team.least(min(wanted, VALIDATION_SHARE * self.clock.left()))
        return self.closing + 1.3 * position.validating

    def _scheduled(self, pools: Sequence[Pool]) -> StepSchedule | TimeSchedule:
        if self._schedule is None:
            clock, step_seconds = self.clock, rehearse(self.learner, pools)
            if not self.learner.losses and team.least(clock.left()) < self.closing + 1.5 * step_seconds:
                raise clock.too_short(2 * clock.spent() + 10 * step_seconds)
            if self.rounds.steps is None:
                self._schedule = TimeSchedule(clock, step_seconds, self.position.progress)
            else:
                self._schedule = StepSchedule(self.rounds.steps, len(self.learner.losses))
        return self._schedule

    def _validate(self) -> None:
        clock, position = self.clock, self.position
        allowed = max(2 * VALIDATION_SHARE * clock.budget, self._reserve() - self.closing)
        with clock.stage("validation"):
            seconds = min(allowed, clock.left() - self.closing)
            found = detect_on(self.rounds.scored, self.learner, self.preparation, seconds)
        self.keeper.pause()  # first, since a stop cuts validation short
        position.found, position.since = found, len(self.learner.losses)
