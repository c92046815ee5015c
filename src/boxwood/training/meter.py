"""Telling the user how far a run is, and how long it will take, and hearing when to stop."""

from collections.abc import Callable
from dataclasses import dataclass, field

from boxwood.progress import Update, duration, say
from boxwood.training.clock import Clock
from boxwood.training.interruption import Interruption

LONG_RUN_SECONDS = 600
SECONDS_TO_JUDGE_SPEED = 5


@dataclass
class Meter:
    clock: Clock
    update: Update
    warn_above: float = LONG_RUN_SECONDS
    interruption: Interruption = field(default_factory=Interruption)

    def stopped(self) -> bool:
        """Whether the user has asked for that."""
        return bool(self.interruption.number)

    def phase(self, over: float = 0.0) -> Callable[[str, float], None]:
        """A function to call with what is being done, and the fraction of the phase that is over.

        `over` is the fraction that already was.
        """
        start = self.clock.spent()

        def report(doing: str, fraction: float) -> None:
            if self.clock.timed:
                self.update(doing, self.clock.spent() / self.clock.budget, self.clock.left())
                return
            spent = self.clock.spent() - start
            left = spent * (1 - fraction) / max(fraction - over, 1e-9)
            self.update(doing, fraction, left)
            if left > self.warn_above and spent > SECONDS_TO_JUDGE_SPEED:
                self.warn_above = 3 * left  # a later phase may be far longer
                say(
                    f"This will take about {duration(left)} or more. To make it shorter, stop it and give "
                    "--time 5m, fewer --epochs, a smaller --size, or a lighter --backbone."
                )

        return report
