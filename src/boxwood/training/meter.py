"""Telling the user how far a run is, and how long it will take."""

from collections.abc import Callable
from dataclasses import dataclass

from boxwood.progress import Update, duration, say
from boxwood.training.clock import Clock

LONG_RUN_SECONDS = 600
SECONDS_TO_JUDGE_SPEED = 5


@dataclass
class Meter:
    clock: Clock
    update: Update
    warn_above: float = LONG_RUN_SECONDS

    def phase(self) -> Callable[[str, float], None]:
        """A function to call with what is being done, and the fraction of the phase that is over."""
        start = self.clock.spent()

        def report(doing: str, fraction: float) -> None:
            if self.clock.timed:
                self.update(doing, self.clock.spent() / self.clock.budget, self.clock.left())
                return
            spent = self.clock.spent() - start
            left = spent * (1 - fraction) / fraction
            self.update(doing, fraction, left)
            if left > self.warn_above and spent > SECONDS_TO_JUDGE_SPEED:
                self.warn_above = 3 * left  # a later phase may be far longer
                say(
                    f"This will take about {duration(left)} or more. To make it shorter, stop it and give "
                    "--time 5m, fewer --epochs, a smaller --size, or a lighter --backbone."
                )

        return report
