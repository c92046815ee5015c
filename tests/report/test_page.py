import json
import re
import shlex
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from data.folders import scene as picture
from evaluation.scenes import boxes_of, row_of, samples_of, scene, simulate
from hypothesis import given, settings
from hypothesis import strategies as st

from boxwood.cli.options import parse_settings
from boxwood.evaluation.diagnosis import diagnose
from boxwood.evaluation.mistakes import Kind
from boxwood.report import gallery, wording
from boxwood.report.advice import next_steps
from boxwood.report.page import write_report
from boxwood.report.subject import Subject, Training
from boxwood.report.sweep import sweep

RUN = Training(
    split="train, 9 held out for validation",
    pictures=90,
    offered=90,
    epochs=40,
    losses=[3, 2, float("nan"), 1],
    seconds={"learning": 50, "saving": 1},
    learnt_afterwards=False,
    validation_pictures=9,
)
SUBJECT = Subject(data=Path("my pets"), model="runs/pets", threshold=0.5, training=RUN)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    def write(diagnosis, subject=SUBJECT, **options):
        path = tmp_path_factory.mktemp("page") / "report.html"
        write_report(path, subject, diagnosis, **options)
        return path.read_text(encoding="utf-8")

    return write


def diagnosed(truths, found, **options):
    return diagnose(samples_of(truths), found, 0.5, **options)


def pictures_in(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["pictures"]


def steps_for(truth, found, subject=SUBJECT):
    diagnosis = diagnosed([truth] * 40, [found] * 40)
    return next_steps(subject, diagnosis, sweep(diagnosis))


def test_a_run_with_nothing_to_score_says_so(written):
    page = written(None)
    assert "Nothing was scored" in page and "Learning curve" in page
    assert "<script" not in page


@settings(max_examples=30)
@given(st.integers(0, 10_000), st.sampled_from(["coco", "voc07"]), st.sampled_from([0, 1, 100]))
def test_any_scene_gives_a_page_without_a_broken_figure(written, seed, protocol, scale):
    truths, found = scene(seed)
    diagnosis = diagnosed(truths, [replace(f, scores=f.scores * scale) for f in found], protocol=protocol)
    page = written(diagnosis)
    assert not re.search(r"\b(nan|NaN|inf|Infinity|None)\b", page)
    assert len(pictures_in(page)) == len(truths)


def test_the_page_says_what_was_scored(written):
    held_out = replace(SUBJECT, training=replace(RUN, learnt_afterwards=True), leaking={"absent/1.jpg", "x"})
    page = written(diagnosed(*simulate(0, 8)), held_out)
    for words in (
        "kept for validation,",
        "Only 8 pictures",
        "Of 9 validation",
        "then learnt too",
        "near-copy of 1 ",
        "on these same",
    ):
        assert words in page
    assert "could not be chosen" in written(diagnosed(*simulate(0, 2, objects=1)))
    hard = boxes_of(row_of(12), difficult=[True] * 3 + [False] * 9)
    assert "could not be chosen" in written(diagnosed([hard], [boxes_of(row_of(12), [0.9] * 12)]))
    assert "saved with the model" in written(diagnosed(*simulate(0, 8)), replace(SUBJECT, training=None))


@pytest.mark.parametrize(
    ("boxes", "labels", "title", "figure"),
    [
        (row_of(2, start=2), [0, 1], "Label more of what it misses", "49.5"),
        (row_of(4), [1, 0, 1, 0], "Check the classes that it mixes up", "100.0"),
        ([[x, 0, x + 10, 3] for x in (0, 20, 40, 60)], [0, 1, 0, 1], "Tighten the boxes", "100.0"),
        ([*row_of(4, start=9), *row_of(4)], [0, 1] * 4, "Look for objects without a label", "50.0"),
    ],
)
def test_the_costliest_mistake_is_the_first_step(boxes, labels, title, figure):
    truth = boxes_of(row_of(4), None, [0, 1, 0, 1])
    first, *_ = steps_for(truth, boxes_of(boxes, np.linspace(0.9, 0.6, len(boxes)), labels))
    assert (first.title, first.figure) == (title, figure)


def test_a_run_that_was_cut_short_is_told_to_train_longer_first():
    hurried = replace(SUBJECT, training=replace(RUN, pictures=30))
    first, *_ = steps_for(boxes_of(row_of(4)), boxes_of([], []), hurried)
    assert first.figure == "30 of 90"
    assert re.fullmatch(r"""boxwood train ['"]my pets['"] --time 4m""", first.command)


@pytest.mark.parametrize(
    ("epochs", "found", "place"), [(2, 20, 0), (8, 20, None), (8, 10, 1), (40, 10, None)]
)
def test_an_ordinary_run_is_told_to_train_longer_only_as_far_as_its_score_is_low(epochs, found, place):
    subject = replace(SUBJECT, training=replace(RUN, epochs=epochs))
    steps = steps_for(boxes_of(row_of(20)), boxes_of(row_of(found), [0.9] * found), subject)
    assert next((at for at, step in enumerate(steps) if step.title == "Train for longer"), None) == place


def test_commands_repeat_the_users_options():
    settings = {"backbone": "resnet18", "frozen": True, "drops": [0.75], "views": None}
    options = wording.option_words({"--model": "ssd300", "--train-split": None}, settings)
    reading = wording.reading_options("voc", {"cat": "my pet", "dog": "dog"})
    subject = replace(SUBJECT, reading=reading, training=replace(RUN, pictures=30, options=options))
    steps = steps_for(boxes_of(row_of(2), None, [0, 1]), boxes_of(row_of(2), [0.9] * 2, [1, 0]), subject)
    train, check = (shlex.split(step.command)[1:] for step in steps[:2])
    data = ["my pets", "--format", "voc", "--classes", "cat=my pet,dog"]
    assert check == ["check", *data, "--suspects"]
    assert train[:9] == ["train", *data, "--model", "ssd300", "--set"]
    assert parse_settings(train[9:-2:2]) == settings


def test_a_command_for_windows_quotes_what_its_shell_would_act_on(monkeypatch):
    monkeypatch.setattr(wording, "os", SimpleNamespace(name="nt"))
    command = wording.command_line("check", "R&D\\", "my pets", r"C:\pets", "--classes", "cat,dog")
    assert command == r'boxwood check "R&D\\" "my pets" C:\pets --classes "cat,dog"'


def test_a_perfect_detector_is_told_of_no_mistake():
    steps = steps_for(boxes_of(row_of(4)), boxes_of(row_of(4), [0.9] * 4))
    assert [step.title for step in steps] == ["Score on more pictures", "Label the next round"]


def test_pictures_come_worst_first_with_an_example_of_a_rare_mistake(written, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_PICTURES", 15)
    truths = [boxes_of(row_of(1), None, [1]), *(boxes_of(row_of(count)) for count in range(2, 31))]
    page = written(diagnosed(truths, [boxes_of([], [])] * 30))
    assert [each["name"] for each in pictures_in(page)] == [f"{n}.jpg" for n in (*range(29, 15, -1), 0)]
    assert "holds 15 of the 30 pictures" in page


def test_time_and_size_limit_the_pictures(written, tmp_path, monkeypatch):
    picture(0, (1600, 1200)).save(tmp_path / "a.jpg")
    truths, found = simulate(0, 20)
    samples = [replace(each, path=tmp_path / "a.jpg") for each in samples_of(truths, (1600, 1200))]
    diagnosis = diagnose(samples, found, 0.5)
    assert [each["image"] for each in pictures_in(written(diagnosis, seconds=0))] == [None] * 12
    huge = diagnose([replace(each, width=10**6, height=10**6) for each in samples], found, 0.5)
    assert not any(each["image"] for each in pictures_in(written(huge, seconds=600)))
    monkeypatch.setattr(gallery, "MOST_BYTES", 200_000)
    page = written(diagnosis)
    assert len(page) < 260_000 and str(tmp_path) not in page
    assert pictures_in(page)[1]["image"].startswith("data:image/jpeg")


def test_the_script_numbers_the_kinds_as_python_does(written):
    numbers = [Kind.MISSED.value, Kind.RIGHT.value, Kind.IGNORED.value]
    assert f"[MISSED, RIGHT, IGNORED] = {numbers}" in written(diagnosed(*simulate(0, 1)))
