"""Whole runs under a budget, on a clock that only their work moves."""

from types import SimpleNamespace

import pytest
from training.runs import Killed, before_steps, draw_shapes, train
from training.test_time import ManualClock

from boxwood.models.recipes.catalog import make_recipe
from boxwood.training import checkpoints, preparation, rounds, scoring
from boxwood.training.meter import Meter

TILED = {"size": 64, "meaning_size": 32, "tile": 200, "batch": 2, "tune_backbone": False}


@pytest.fixture
def meter():
    return Meter(ManualClock(0, 100), lambda *_: None)


@pytest.mark.parametrize(("tile_seconds", "scored"), [(0.01, 3), (0.5, 1), (5, 0)])
def test_preparing_validation_keeps_to_its_time_however_many_tiles(meter, monkeypatch, tile_seconds, scored):
    def prepare(examples):
        meter.clock.now += tile_seconds * len(examples)

    monkeypatch.setattr(preparation, "usable_cores", lambda: 1)
    source = SimpleNamespace(at_once=1, prepare=prepare)
    work = preparation.Preparation(make_recipe("auto", TILED), source, [], meter)
    work.picture = lambda sample: sample
    assert work.validation(3 * [SimpleNamespace(width=1000, height=1000)]) == scored  # of 37 views each
    assert meter.clock.spent() <= 25 + 2 * tile_seconds


def test_validation_begins_no_picture_that_would_end_late(meter, monkeypatch):
    def detect(*_):
        meter.clock.now += 4
        return SimpleNamespace(boxes=[[0, 0, 1, 1]], scores=[1], labels=[0])

    monkeypatch.setattr(scoring, "detect", detect)
    learner = SimpleNamespace(network=None, source=None, recipe=None)
    work = SimpleNamespace(meter=meter, picture=lambda _: SimpleNamespace(plain=lambda _: ()))
    assert list(scoring.detect_on(range(5), learner, work, seconds=10)) == [0, 1]


def test_the_default_budget_resumes_through_rounds_of_tiles(tmp_path, monkeypatch):
    time, rates = SimpleNamespace(now=0.0), []
    time.monotonic = lambda: time.now
    for module in ("clock", "rehearsal", "scoring"):
        monkeypatch.setattr(f"boxwood.training.{module}.time", time)
    monkeypatch.setattr(rounds, "free_memory", lambda: 1)  # rounds of 8 views
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_CHECKPOINTS", 19)

    def step(learner, _):
        time.now += 2
        rates.append(learner.optimizer.param_groups[0]["lr"])
        if len(rates) == 13:
            raise Killed

    before_steps(monkeypatch, step)
    data = draw_shapes(tmp_path / "shapes", 30)
    with pytest.raises(Killed):
        train(data, tmp_path / "run", settings=TILED)
    started = time.now = 1000.0
    record = train(data, tmp_path / "run", resume=True, started=started)
    assert 34 < time.now - started <= 40  # what was left of 60 seconds at the checkpoint
    assert record.steps == len(rates) - 3 and record.pictures == 24
    assert rates[13:] == sorted(rates[13:], reverse=True) and rates[-1] < 0.2 * max(rates)
    assert record.validation.pictures == 2
