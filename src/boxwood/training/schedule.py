"""How far through its learning a run is, by steps or by the clock."""

from collections import deque
from collections.abc import Iterator

from boxwood.models import team
from boxwood.training.clock import Clock


class StepSchedule:
    def __init__(self, steps: int, taken: int = 0) -> None:
        self.steps = steps
        self.step = taken

    def until(self, progress: float, seconds_after: float) -> Iterator[float]:
        while self.step < progress * self.steps:
            self.step += 1
            yield self.step / (self.steps + 1)


class TimeSchedule:
    """Several processes all go by the one that has least time, so that they take the same steps."""

    def __init__(self, clock: Clock, step_seconds: float, progress: float = 0.0) -> None:
        self.clock = clock
        self.progress = progress
        self._latest = deque([step_seconds], maxlen=3)

    @property
    def step_seconds(self) -> float:
        """The quickest of the latest, since the first steps also prepare their kernels."""
        return min(self._latest)

    def until(self, progress: float, seconds_after: float) -> Iterator[float]:
        """Points up to `progress`, paced so that 1 would come with `seconds_after` still on the clock."""
        origin = self.progress
        available = left = team.least(self.clock.left() - seconds_after)
        while left > 1.5 * min(list(self._latest)[-2:]):  # of two, lest one stall end the learning
            self.progress = 1 - (1 - origin) * left / available
            if self.progress >= progress:
                return
            yield self.progress
            before, left = left, team.least(self.clock.left() - seconds_after)
            self._latest.append(before - left)
