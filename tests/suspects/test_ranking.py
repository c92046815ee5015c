"""Which disagreements are listed, and in what order."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxwood import Detections
from boxwood.boxes import iou
from boxwood.data.dataset import Sample
from boxwood.suspects.ranking import rank

CLASSES = ("cat", "dog", "hen")
CAT, DOG, HEN = range(3)
HERE, NEARBY, PART, THERE = (0, 0, 40, 40), (4, 0, 44, 40), (0, 0, 20, 20), (50, 50, 90, 90)


def picture(labels, found, name="a.jpg", **flags):
    """From rows of (class, box) and (class, box, score)."""

    def boxes(rows, **columns):
        corners = np.array([row[1] for row in rows], dtype=float).reshape(-1, 4)
        return Detections(corners, np.array([row[0] for row in rows], dtype=np.int64), CLASSES, **columns)

    truth = boxes(labels, **{flag: np.array(values) for flag, values in flags.items()})
    return {Sample(Path(name), 100, 100, truth): boxes(found, scores=np.array([row[2] for row in found]))}


def listed(found):
    return [(each.kind, each.box, each.label, each.suggested) for each in rank(found)]


@pytest.mark.parametrize(
    ("labels", "found", "expected"),
    [
        ([], [], []),
        ([(CAT, HERE)], [], []),
        ([(CAT, HERE)], [(CAT, NEARBY, 0.9)], []),
        ([], [(DOG, THERE, 0.9)], [("missing", THERE, None, "dog")]),
        ([], [(DOG, THERE, 0.05)], []),
        ([], [(CAT, NEARBY, 0.6), (DOG, HERE, 0.7)], [("missing", HERE, None, "dog")]),
        ([(CAT, HERE)], [(DOG, NEARBY, 0.9), (HEN, HERE, 0.3)], [("wrong_class", HERE, "cat", "dog")]),
        ([(CAT, HERE)], [(DOG, HERE, 0.4), (CAT, HERE, 0.6)], []),
        ([(CAT, HERE), (DOG, NEARBY)], [(DOG, NEARBY, 0.9)], []),
    ],
)
def test_what_is_listed(labels, found, expected):
    assert listed(picture(labels, found)) == expected


def test_a_crowd_explains_what_lies_in_it_and_is_not_judged():
    found = [(CAT, PART, 0.9), (DOG, HERE, 0.9), (CAT, THERE, 0.9)]
    assert listed(picture([(CAT, HERE)], found, crowd=[True])) == [("missing", THERE, None, "cat")]


def test_a_part_of_a_labelled_object_comes_after_a_lone_one():
    suspects = rank(picture([(CAT, HERE)], [(CAT, PART, 0.9), (CAT, THERE, 0.7)]))
    assert [each.box for each in suspects] == [THERE, PART]


def test_sure_heads_list_no_faint_detection():
    faint = [(DOG, THERE, 0.45)]
    assert not rank(picture([(CAT, HERE)], [(CAT, HERE, 0.9), *faint]))
    assert rank(picture([(CAT, HERE)], [(CAT, HERE, 0.5), *faint]))


def test_a_class_that_the_heads_never_learnt_is_not_blamed_but_a_stray_name_is():
    found = picture([(HEN, HERE)], [(CAT, HERE, 0.8)]) | picture([(CAT, HERE)], [(CAT, HERE, 0.8)])
    for _ in range(50):
        found |= picture([(DOG, HERE)], [(CAT, HERE, 0.8)])
    assert listed(found) == [("wrong_class", HERE, "hen", "cat")]


BOX = st.tuples(*[st.integers(0, 30)] * 2, *[st.integers(10, 40)] * 2).map(
    lambda box: (box[0], box[1], box[0] + box[2], box[1] + box[3])
)
LABELS = st.lists(st.tuples(st.integers(0, 2), BOX), max_size=6)
FOUND = st.lists(st.tuples(st.integers(0, 2), BOX, st.floats(0, 1)), max_size=8)


@given(LABELS, FOUND)
def test_every_suspect_is_what_it_says(labels, found):
    ((sample, _),) = (pictures := picture(labels, found)).items()
    suspects = rank(pictures)
    assert [each.score for each in suspects] == sorted((each.score for each in suspects), reverse=True)
    for each in suspects:
        assert 0 < each.score <= 1 and each.label != each.suggested
        if each.kind == "missing":
            assert (CLASSES.index(each.suggested), each.box) in [row[:2] for row in found]
            assert (iou(np.array([each.box]), sample.truth.boxes) < 0.5).all()
        else:
            assert (CLASSES.index(each.label), each.box) in labels


@given(LABELS)
def test_a_head_that_repeats_the_labels_suspects_nothing(labels):
    (sample,) = picture(labels, [])
    assert not rank({sample: replace(sample.truth, scores=np.full(len(labels), 0.9))})
