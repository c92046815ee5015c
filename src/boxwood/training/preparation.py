"""The work that is done before learning: proposals, and a frozen backbone's features."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, takewhile

import numpy as np

from boxwood.data.dataset import Sample
from boxwood.inference.tiles import tile_views
from boxwood.models import team
from boxwood.models.recipes.recipe import Recipe
from boxwood.parallel import ordered_map, usable_cores
from boxwood.training.examples import Example, Picture
from boxwood.training.features import CachedFeatures, FeatureSource
from boxwood.training.meter import Meter

VALIDATION_SHARE = 0.08  # of the time that is left
FIRST_PICTURE_SHARE = 0.25  # for a first picture of many tiles, since without it there is no score


@dataclass(frozen=True, slots=True)
class Pool:
    """A picture, and which of its views are ready; None where any view can be drawn."""

    picture: Picture
    views: range | None

    def example(self, recipe: Recipe, turn: int) -> Example:
        if self.views is None:
            return self.picture.augmented(recipe, turn)
        view = self.views[turn % len(self.views)]
        return self.picture.augmented(recipe, view % recipe.views if recipe.views else view)


class Preparation:
    """A run's views are numbered in one endless row: every sample's first, then its second, and so on."""

    def __init__(
        self, recipe: Recipe, source: FeatureSource, samples: Sequence[Sample], meter: Meter
    ) -> None:
        self.recipe, self.source, self.samples, self.meter = recipe, source, samples, meter
        self.cached = source if isinstance(source, CachedFeatures) else None
        self.picture: Callable[[Sample], Picture] = cache(lambda sample: Picture.of(sample, recipe))

    def validation(self, samples: Sequence[Sample], *, in_full: bool = False) -> int:
        """Prepares all the samples, or as many of the first as time allows. Returns how many.

        It goes tile by tile, since one picture's tiles may outlast the time or overfill a GPU.
        """
        clock, resizing, tile = self.meter.clock, self.recipe.resizing(), self.recipe.tile_size()
        deadline, first_deadline = clock.after(VALIDATION_SHARE), clock.after(FIRST_PICTURE_SHARE)
        views = [tile_views(resizing, (sample.width, sample.height), tile) for sample in samples]
        tiles = [(sample, view) for sample, own in zip(samples, views, strict=True) for view in own]
        reached = self._prepare(
            range(len(tiles)),
            lambda at: Example(self.picture(tiles[at][0]), tiles[at][1]),
            lambda at: in_full or clock.spent() < (first_deadline if at < len(views[0]) else deadline),
            "validation tiles" if tile else "validation pictures",
        )
        return sum(end <= reached for end in accumulate(map(len, views)))

    def views(self, numbers: range, wanted: Callable[[int], bool] = lambda _: True) -> int:
        """Prepares them in order, until one is not wanted. Returns the number that comes next."""
        what = "pictures" if numbers.stop <= len(self.samples) else "views"
        return self._prepare(numbers, self.view, wanted, what)

    def view(self, number: int) -> Example:
        view, index = divmod(number, len(self.samples))
        return Pool(self.picture(self.samples[index]), range(view, view + 1)).example(self.recipe, 0)

    def pools(self, numbers: range) -> list[Pool]:
        """Those views, by picture."""
        count, pools = len(self.samples), []
        for number in numbers[:count]:
            first = number // count
            views = range(first, first + len(range(number, numbers.stop, count)))
            limited = self.cached or self.recipe.views == 1
            pools.append(Pool(self.picture(self.samples[number % count]), views if limited else None))
        return pools

    def _prepare(
        self,
        numbers: range,
        example_of: Callable[[int], Example],
        wanted: Callable[[int], bool],
        what: str,
    ) -> int:
        """Processes take turns at the numbers, a few at a time, and each spreads its own over its cores."""
        at_once, report = self.source.at_once, self.meter.phase()
        starts = numbers[::at_once][team.rank() :: team.size()]

        def prepare(start: int) -> None:
            some = range(start, min(start + at_once, numbers.stop))
            self.source.prepare([example_of(number) for number in some])

        reached = starts.start
        in_time = takewhile(lambda start: wanted(start) and not self.meter.stopped(), starts)
        with closing(ordered_map(prepare, in_time, workers=usable_cores())) as prepared:
            for _ in prepared:
                reached += starts.step
                done = min(reached - numbers.start, len(numbers))
                report(f"preparing {what} ({done:,} of {len(numbers):,})", done / len(numbers))
        reached = int(team.least(min(reached, max(numbers.start, numbers.stop))))
        if self.cached and team.size() > 1:
            self.cached.pass_around([example_of(number) for number in range(numbers.start, reached)])
        return reached


def shuffled(samples: Sequence[Sample], seed: int) -> list[Sample]:
    """So that the part which a short run has time for is a fair one."""
    return [samples[index] for index in np.random.default_rng(seed).permutation(len(samples))]
