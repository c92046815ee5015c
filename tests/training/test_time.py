import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxwood import BoxwoodError
from boxwood.training.clock import Clock, parse_seconds
from boxwood.training.schedule import StepSchedule, TimeSchedule


@pytest.mark.parametrize(
    ("given_time", "seconds"),
    [
        (90, 90),
        (7.5, 7.5),
        ("90", 90),
        ("90s", 90),
        ("2m", 120),
        ("2 Min", 120),
        ("1.5h", 5400),
        ("1m30s", 90),
    ],
)
def test_times_as_people_write_them(given_time, seconds):
    assert parse_seconds(given_time) == seconds


@pytest.mark.parametrize("text", ["", "soon", "-5s", "1h30", "500ms", "nan", "1,5m"])
def test_other_times_are_refused(text):
    with pytest.raises(BoxwoodError, match="like 90s"):
        parse_seconds(text)


class ManualClock(Clock):
    now = 0.0

    def spent(self):
        return self.now


@given(st.floats(20, 600), st.floats(0.2, 1), st.floats(0, 2))
def test_a_timed_schedule_rises_to_its_end_within_the_budget(budget, step_seconds, validation_seconds):
    clock = ManualClock(0, budget)
    schedule, points = TimeSchedule(clock, step_seconds), []
    for end, pause in ((0.85, validation_seconds), (1, 0)):
        for progress in schedule.until(end, 1 + pause):
            points.append(progress)
            clock.now += step_seconds
        clock.now += pause
    assert points == sorted(points)
    assert 0.8 < points[-1] < 1
    assert 1 <= clock.left() <= 1 + 1.6 * step_seconds


def test_one_stall_does_not_end_the_learning():
    clock = ManualClock(0, 60)
    schedule = TimeSchedule(clock, 0.1)
    for step, _ in enumerate(schedule.until(1, 0)):
        clock.now += 30 if step == 5 else 0.1
    assert 0 <= clock.left() < 0.2 and schedule.progress > 0.99


@given(st.integers(1, 500))
def test_a_step_schedule_takes_its_steps_once_each(steps):
    schedule = StepSchedule(steps)
    points = [*schedule.until(0.85, 0), *schedule.until(1, 0)]
    assert points == pytest.approx([(step + 1) / (steps + 1) for step in range(steps)])
