"""Learning, validating, then learning the held-out pictures too, all within the memory and the time."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

import psutil

from boxwood.data.dataset import Sample
from boxwood.errors import BoxwoodError
from boxwood.training.examples import Example
from boxwood.training.loop import Learner
from boxwood.training.meter import Meter
from boxwood.training.preparation import Pool
from boxwood.training.schedule import StepSchedule, TimeSchedule
from boxwood.training.validation import Validation, detect, validate

HELD_OUT_UNTIL = 0.85  # of the schedule
VALIDATION_SHARE = 0.08  # of the time that is left when learning begins
SECONDS_BETWEEN_CHECKPOINTS = 60


@dataclass(frozen=True)
class Phases:
    learner: Learner
    meter: Meter
    steps: int | None  # None where the clock decides
    checkpoint: Callable[[], None]

    def run(
        self, pools: list[Pool], held_out: Collection[Sample], scored: list[tuple[Example, ...]]
    ) -> Validation | None:
        """No held-out picture is learnt before the score, even one not scored: it may be a near-copy."""
        learner, clock = self.learner, self.meter.clock
        open_pools = [pool for pool in pools if pool.picture.sample not in held_out]
        kept_back = [pool for pool in pools if pool.picture.sample in held_out]
        if not open_pools:
            raise clock.too_short(2 * clock.spent())
        with clock.stage("learning"):
            step_seconds = self._try_a_step(open_pools)

        closing, validating = self._seconds_to_close(), 0.0
        if clock.timed and scored:
            with clock.stage("validation"):
                validating = min(
                    len(scored) * self._seconds_to_detect(scored[0]), VALIDATION_SHARE * clock.left()
                )
        if clock.left() < closing + validating + 1.5 * step_seconds:
            raise clock.too_short(2 * clock.spent() + 10 * step_seconds)

        schedule = TimeSchedule(clock, step_seconds) if self.steps is None else StepSchedule(self.steps)
        report = self._reporter()
        with clock.stage("learning"):
            first = schedule.until(HELD_OUT_UNTIL if kept_back else 1, closing + 1.3 * validating)
            learner.learn(open_pools, first, report)
        with clock.stage("validation"):
            deadline = clock.spent() + min(2 * VALIDATION_SHARE * clock.budget, clock.left() - closing)
            validation = validate(learner.network, learner.source, scored, lambda: clock.spent() < deadline)
        if kept_back:
            with clock.stage("learning"):  # twice an epoch, since they have so few epochs left
                learner.learn(open_pools + 2 * kept_back, schedule.until(1, closing), report)
        if not learner.losses:
            raise clock.too_short(2 * clock.spent())
        return validation

    def _try_a_step(self, pools: list[Pool]) -> float:
        """A step's seconds, foretold from two pictures. Refuses a batch that the memory cannot hold."""
        batch, start = self.learner.recipe.batch, time.monotonic()
        tried = min(2, batch)
        needed = self.learner.rehearse(pools, tried) * batch / tried
        available = psutil.virtual_memory().available
        if self.learner.source.device.type == "cpu" and needed > available:
            raise BoxwoodError(
                f"A batch of {batch} needs {needed / 1e9:.1f} GB of memory, and {available / 1e9:.1f} GB is "
                f"free. Give --set batch={max(1, int(batch * available / needed / 2))}, or a smaller --size."
            )
        return (time.monotonic() - start) * batch / tried

    def _reporter(self) -> Callable[[str, float], None]:
        clock, report = self.meter.clock, self.meter.phase()
        saved_at = clock.spent()

        def after_step(doing: str, progress: float) -> None:
            nonlocal saved_at
            report(doing, progress)
            if min(clock.spent() - saved_at, 2 * clock.left()) > SECONDS_BETWEEN_CHECKPOINTS:
                self.checkpoint()
                saved_at = clock.spent()

        return after_step

    def _seconds_to_close(self) -> float:
        """To save the model, open it again and exit. Setting up showed the machine's pace."""
        weights = sum(each.numel() for each in self.learner.network.state_dict().values())
        clock = self.meter.clock
        spare = 0.3 + min(0.01 * clock.budget, 3)
        return spare + 0.4 * clock.stages["setup"] + 2.5e-8 * weights

    def _seconds_to_detect(self, tiles: tuple[Example, ...]) -> float:
        detect(self.learner.network, self.learner.source, tiles)  # the first call also prepares the kernels
        start = time.monotonic()
        detect(self.learner.network, self.learner.source, tiles)
        return time.monotonic() - start
