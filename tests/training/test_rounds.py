"""How a timed run shares its time between views and learning, on a clock that only the work moves."""

from types import SimpleNamespace

import pytest
from training.test_time import ManualClock

from boxwood.training.rounds import Pace, Rounds
from boxwood.training.schedule import TimeSchedule

VIEW_SECONDS, USE_SECONDS = 0.03, 0.006


class Simulated:
    """Stands in for a `Preparation` whose views take a megabyte each."""

    def __init__(self, pictures, budget, room, cached):
        self.samples, self.recipe = range(pictures), SimpleNamespace(views=1000, batch=8)
        self.meter, self.computed, self.earlier = SimpleNamespace(clock=ManualClock(0, budget)), 0, cached
        self.cached = SimpleNamespace(
            cache=SimpleNamespace(limit=lambda: room * 1e6 / 0.9, hold_from_now=lambda: None),
            bytes_of=lambda _: 1e6,
            place=lambda number: SimpleNamespace(exists=lambda: number < cached),
        )

    def views(self, numbers, wanted):
        for number in numbers:
            if not wanted(number):
                return number
            self.computed += number >= self.earlier
            self.meter.clock.now += VIEW_SECONDS * (number >= self.earlier)
        return numbers.stop

    view = pools = validation = staticmethod(lambda given, **_: given)


@pytest.fixture
def simulate(monkeypatch):
    monkeypatch.setattr("boxwood.training.rounds.free_memory", lambda: 1e12)

    def run(pictures, budget, room=10**5, cached=0, use_seconds=USE_SECONDS):
        """Each round with its uses a view, and how many views were computed."""
        preparation = Simulated(pictures, budget, room, cached)
        clock, done = preparation.meter.clock, []
        rounds, schedule = Rounds(preparation, None), TimeSchedule(clock, 8 * use_seconds)
        while not done or done[-1][0].end < 1:
            start = done[-1][0].stop if done else 0
            current, uses = rounds.prepare(start, schedule.progress, lambda _: Pace(use_seconds, 1)), 0
            for _ in schedule.until(current.end, 1 + current.later):
                clock.now, uses = clock.now + 8 * use_seconds, uses + 8
            done.append((current, uses / len(current.numbers)))
        assert 1 <= clock.left() < 1 + 16 * use_seconds and schedule.progress > 0.97
        return done, preparation.computed

    return run


def test_views_that_fit_are_one_round_in_half_of_the_time(simulate):
    done, computed = simulate(300, 90)
    assert len(done) == 1 and computed * VIEW_SECONDS == pytest.approx(0.5 * 90, rel=0.01)


@pytest.mark.parametrize("pictures", [300, 5000])
def test_a_small_cache_costs_no_views_and_every_round_has_its_share(simulate, pictures):
    done, computed = simulate(pictures, 900, room=1000)
    assert computed == pytest.approx(simulate(pictures, 900)[1], rel=0.05)
    assert all(len(each.numbers) <= 1000 and 4 < uses < 10 for each, uses in done)


def test_unseen_pictures_get_more_of_the_time(simulate):
    done, computed = simulate(50_000, 900, room=1000)
    assert computed * VIEW_SECONDS == pytest.approx(0.55 * 900, rel=0.05)
    assert all(uses > 1 for _, uses in done)


def test_a_view_is_computed_only_for_three_uses_but_taken_from_the_cache_for_one(simulate):
    [(_, uses)], _ = simulate(100, 90, use_seconds=0.04)
    assert uses == pytest.approx(3, abs=0.05)
    [(only, uses)], computed = simulate(100, 90, use_seconds=0.04, cached=1500)
    assert (only.stop, computed) == (1500, 0) and 1 < uses < 3
