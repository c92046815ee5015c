"""How far through its learning a run is, by steps or by the clock."""

from collections.abc import Iterator

from boxwood.training.clock import Clock


class StepSchedule:
    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.step = 0

    def until(self, progress: float, seconds_after: float) -> Iterator[float]:
        while self.step < progress * self.steps:
            self.step += 1
            yield self.step / (self.steps + 1)


class TimeSchedule:
    def __init__(self, clock: Clock, step_seconds: float) -> None:
        self.clock = clock
        self.progress = 0.0
        self.step_seconds = step_seconds

    def until(self, progress: float, seconds_after: float) -> Iterator[float]:
        """Points up to `progress`, paced so that 1 would come with `seconds_after` still on the clock."""
        start, origin = self.clock.spent(), self.progress
        available = self.clock.left() - seconds_after
        while self.clock.left() - seconds_after > 1.5 * self.step_seconds:
            now = self.clock.spent()
            self.progress = origin + (1 - origin) * (now - start) / available
            if self.progress >= progress:
                return
            yield self.progress
            self.step_seconds = self.clock.spent() - now
