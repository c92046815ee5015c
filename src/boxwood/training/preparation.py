"""The work that is done once before any learning: proposals, and a frozen backbone's features."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import takewhile
from typing import TypeVar

from boxwood.data.dataset import Sample
from boxwood.models.recipes.recipe import Recipe
from boxwood.parallel import ordered_map, usable_cores
from boxwood.training.clock import Clock
from boxwood.training.examples import Example, Picture
from boxwood.training.features import CachedFeatures, FeatureSource
from boxwood.training.meter import Meter

# Shares of the time that is left when each begins.
VALIDATION_SHARE = 0.08
FIRST_VIEW_SHARE = 0.55  # a picture never seen is worth more than another view of one that was
ALL_VIEWS_SHARE = 0.35

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class Pool:
    """A picture, and how many views of it are ready; None where any view can be drawn."""

    picture: Picture
    views: int | None


@dataclass(frozen=True)
class Preparation:
    recipe: Recipe
    source: FeatureSource
    clock: Clock
    meter: Meter

    def validation(self, samples: Sequence[Sample]) -> list[tuple[Example, ...]]:
        """As many of the samples as time allows, in order."""

        def prepare(sample: Sample) -> tuple[Example, ...]:
            return tuple(map(self._ready, Picture.of(sample, self.recipe).plain(self.recipe)))

        return list(self._until(self.clock.after(VALIDATION_SHARE), prepare, samples, "validation pictures"))

    def training(self, samples: Sequence[Sample], most_views: int) -> list[Pool]:
        """One view of every picture, then a second of each, and so on while time and disk allow."""
        cache = self.source.cache if isinstance(self.source, CachedFeatures) else None
        deadline = self.clock.after(ALL_VIEWS_SHARE)

        def first_view(sample: Sample) -> Pool:
            picture = Picture.of(sample, self.recipe)
            self._ready(picture.augmented(self.recipe, 0))
            return Pool(picture, 1 if cache or self.recipe.views == 1 else None)

        def next_view(pool: Pool) -> None:
            assert pool.views
            self._ready(pool.picture.augmented(self.recipe, pool.views))
            pool.views += 1

        room = cache.room if cache else 0
        pools = list(self._until(self.clock.after(FIRST_VIEW_SHARE), first_view, samples, "pictures"))
        if cache:
            affordable = int(room / max(room - cache.room, 1))
            for view in range(2, min(most_views, affordable) + 1):
                if self.clock.spent() < deadline:
                    list(self._until(deadline, next_view, pools, f"view {view} of pictures"))
            cache.evict()
        return pools

    def _ready(self, example: Example) -> Example:
        if isinstance(self.source, CachedFeatures):
            self.source.prepare(example)
        return example

    def _until(
        self, deadline: float, work: Callable[[Item], Result], items: Sequence[Item], what: str
    ) -> Iterator[Result]:
        in_time: Iterable[Item] = takewhile(lambda _: self.clock.spent() < deadline, items)
        progress = self.meter.phase()
        with closing(ordered_map(work, in_time, workers=usable_cores())) as results:
            for done, result in enumerate(results, start=1):
                progress(f"preparing {what} ({done:,} of {len(items):,})", done / len(items))
                yield result
