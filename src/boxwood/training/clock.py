"""A run's time: how much is left, and where it went."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from boxwood.errors import BoxwoodError

_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1, "": 1}
_AMOUNT = r"(\d+(?:\.\d+)?)\s*(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?|$)\s*"


def parse_seconds(given: str | float) -> float:
    """From 90, "90s", "2m", "1.5h" or "1m30s"."""
    text = str(given).strip().lower()
    amounts = re.findall(_AMOUNT, text) if re.fullmatch(f"(?:{_AMOUNT})+", text) else []
    if not amounts or (len(amounts) > 1 and not amounts[-1][1]):
        raise BoxwoodError(f"{given!r} is not a length of time. Write it like 90s, 2m or 1.5h.")
    return sum(float(number) * _UNIT_SECONDS[unit[:1]] for number, unit in amounts)


class Clock:
    """Without a budget there is always time left, so that no choice depends on the clock."""

    def __init__(self, started: float, budget: float | None) -> None:
        """`started` is on the scale of `time.monotonic`."""
        self.started = started
        self.budget = budget or math.inf
        self.stages: dict[str, float] = defaultdict(float)

    @property
    def timed(self) -> bool:
        return math.isfinite(self.budget)

    def spent(self) -> float:
        return time.monotonic() - self.started

    def left(self) -> float:
        return self.budget - self.spent()

    def after(self, share: float) -> float:
        """What `spent` will be once that share of the remaining time has gone."""
        return self.spent() + share * self.left()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """A stage inside another counts for itself alone."""
        before = self._unaccounted()
        yield
        seconds = self._unaccounted() - before
        self.stages[name] += seconds

    def _unaccounted(self) -> float:
        return self.spent() - sum(self.stages.values())

    @contextmanager
    def paused(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.started += time.monotonic() - start

    def too_short(self, needed: float) -> BoxwoodError:
        return BoxwoodError(
            f"{self.budget:g} seconds is too short to train anything here. "
            f"Give --time {5 * math.ceil(max(needed, self.budget + 1) / 5)}s or more."
        )
