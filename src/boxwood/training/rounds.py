"""How many views to make, and when.

A round prepares a stretch of views and learns them for its share of the schedule. Most runs are one round.
Where the views that a run can use would not fit in the page cache, round follows round.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from boxwood.cache import SLACK
from boxwood.data.dataset import Sample
from boxwood.machine import free_memory
from boxwood.models import team
from boxwood.training.preparation import Pool, Preparation

# Shares of the time that is left when a round begins.
FIRST_VIEW_SHARE = 0.55  # a picture never seen is worth more than another view of one that was
ALL_VIEWS_SHARE = 0.5
LEAST_USES = 3  # of a picture's further view, for it to be worth computing

# Under --epochs. The size is fixed, so that the weights do not depend on the machine or on its cache.
EPOCHS_PER_VIEW = 3  # about where --time balances the backbone's work against the head's
ROUND_BYTES = 2e9

FEWEST_BATCHES = 4  # of views in a round, whatever the room


class Round(msgspec.Struct, frozen=True):
    start: int  # its views' numbers
    stop: int
    end: float = 1.0  # the point of the schedule that it lasts until
    later: float = 0.0  # seconds that the rounds after it will spend on their features

    @property
    def numbers(self) -> range:
        return range(self.start, self.stop)


class Pace(NamedTuple):
    use_seconds: float  # to learn from one view once
    reserve: float  # seconds that validating and closing need


@dataclass(frozen=True)
class Rounds:
    preparation: Preparation
    steps: int | None  # None where the clock decides
    scored: Sequence[Sample] = ()  # validation pictures, which are in the cache too

    def prepare(self, start: int, progress: float, pace: Callable[[list[Pool]], Pace]) -> Round:
        """The round that begins with view `start`, at that point of the schedule."""
        if cached := self.preparation.cached:
            cached.cache.hold_from_now()
        if self.steps is not None:
            counted = self._counted(start, self.steps)
            self.preparation.views(counted.numbers)
            return counted
        clock = self.preparation.meter.clock
        if start:
            self.preparation.validation(self.scored, in_full=True)  # lest the rounds push them out
        began, room = clock.spent(), self._room()
        most = self._most_views() * self._count
        more_may_follow = start > 0 or most > room
        stop = self._gather(range(start, start + room if more_may_follow else most), pace)
        if stop < start + room or not more_may_follow:
            return Round(start, stop)
        full = Round(start, stop)
        own = self._shared_out(
            full, clock.spent() - began, progress, pace(self.preparation.pools(full.numbers))
        )
        return team.told(own, Round)

    def prepare_again(self, under_way: Round) -> None:
        """After a stop. Most of it is usually in the cache still."""
        clock = self.preparation.meter.clock
        deadline = clock.after(FIRST_VIEW_SHARE)
        self.preparation.views(under_way.numbers, lambda _: clock.spent() < deadline)

    def only(self) -> list[Pool]:
        """For a caller that needs all its pictures at once: one round, larger than the room if need be."""
        numbers = range(max(self._count, min(self._most_views() * self._count, self._room())))
        return self.preparation.pools(range(self._gather(numbers, lambda _: Pace(0, 0))))

    @property
    def _count(self) -> int:
        return len(self.preparation.samples)

    def _most_views(self) -> int:
        """Of one picture."""
        recipe = self.preparation.recipe
        most = (recipe.views or 2**30) if self.preparation.cached else 1
        if self.steps is None:
            return most
        epochs = max(1, self.steps * recipe.batch // self._count)
        return min(most, epochs, max(2, epochs // EPOCHS_PER_VIEW))

    def _room(self) -> int:
        """The most views in one round."""
        cached = self.preparation.cached
        if cached is None:
            return self._count
        preparation = self.preparation
        tiles = preparation.picture(self.scored[0]).plain(preparation.recipe) if self.scored else ()
        view_bytes, room = cached.bytes_of(tiles[0] if tiles else preparation.view(0)), ROUND_BYTES
        if self.steps is None:
            on_disk = (1 - SLACK) * cached.cache.limit()
            on_disk -= min(len(self.scored) * len(tiles) * view_bytes, on_disk / 2)
            room = team.least(min(on_disk, free_memory() / 2))
        return max(int(room / view_bytes), FEWEST_BATCHES * preparation.recipe.batch)

    def _counted(self, start: int, steps: int) -> Round:
        total, room = self._most_views() * self._count, self._room()
        if total <= room:
            return Round(0, total)
        # Where a recipe has few views they come round again, rather than each being learnt for very long.
        total = max(total, steps * self.preparation.recipe.batch // EPOCHS_PER_VIEW)
        stop = min(start + math.ceil(total / math.ceil(total / room)), total)
        return Round(start, stop, stop / total)

    def _gather(self, numbers: range, pace: Callable[[list[Pool]], Pace]) -> int:
        """As many as time allows and learning can use. Returns the number that comes next."""
        preparation, clock = self.preparation, self.preparation.meter.clock
        first_deadline, deadline = clock.after(FIRST_VIEW_SHARE), clock.after(ALL_VIEWS_SHARE)
        firsts = range(numbers.start, max(numbers.start, min(numbers.stop, self._count)))
        reached = preparation.views(firsts, lambda _: clock.spent() < first_deadline)
        if reached < firsts.stop or reached == numbers.stop:
            return reached
        before = clock.spent()
        use_seconds, reserve = pace(preparation.pools(firsts))
        deadline += clock.spent() - before  # that was learning

        def wanted(number: int) -> bool:
            one_use, left = (number + 1 - numbers.start) * use_seconds, clock.left() - reserve
            if clock.spent() < deadline and LEAST_USES * one_use < left:
                return True
            assert preparation.cached
            return one_use < left and preparation.cached.place(preparation.view(number)).exists()

        return preparation.views(range(reached, numbers.stop), wanted)

    def _shared_out(self, full: Round, seconds: float, progress: float, pace: Pace) -> Round:
        """Give a round that filled the room in so many `seconds` its share of the schedule."""
        left = self.preparation.meter.clock.left() - pace.reserve
        unseen_seconds = seconds * (self._count - full.start) / len(full.numbers)
        share = min(max(unseen_seconds / max(left + seconds, 1), ALL_VIEWS_SHARE), FIRST_VIEW_SHARE)
        uses = len(full.numbers) * (1 if full.stop <= self._count else LEAST_USES)
        learning = max(seconds * (1 - share) / share, uses * pace.use_seconds)
        if left - learning < (seconds + learning) / 2:
            return full
        later = (left - learning) * seconds / (seconds + learning)
        return Round(full.start, full.stop, progress + (1 - progress) * learning / (left - later), later)
