from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from evaluation.scenes import boxes_of, row_of, samples_of, scene, simulate
from hypothesis import given
from hypothesis import strategies as st

from boxwood.boxes import iou
from boxwood.data.reading import read_dataset
from boxwood.evaluation.diagnosis import diagnose
from boxwood.evaluation.mistakes import Kind
from boxwood.evaluation.results import read_detections
from boxwood.evaluation.scores import score

seeds = st.integers(0, 10_000)


def diagnosed(truths, found, threshold=0.0, **options):
    return diagnose(samples_of(truths), found, threshold, **options)


def slow_kinds(truth, found):
    """The paper's definitions, one detection at a time."""
    kinds, taken, near = Counter(), set(), set()
    for row in np.argsort(-found.scores):
        overlaps = list(enumerate(iou(found.boxes[[row]], truth.boxes)[0]))
        own = [(value, box) for box, value in overlaps if truth.labels[box] == found.labels[row]]
        other = [(value, box) for box, value in overlaps if truth.labels[box] != found.labels[row]]
        free, own, other = (
            max(pairs, default=(0, None)) for pairs in ([p for p in own if p[1] not in taken], own, other)
        )
        if free[0] >= 0.5:
            taken.add(free[1])
            kinds[Kind.RIGHT] += 1
        elif 0.1 <= own[0] < 0.5:
            near.add(own[1])
            kinds[Kind.LOOSE_BOX] += 1
        elif other[0] >= 0.5:
            near.add(other[1])
            kinds[Kind.WRONG_CLASS] += 1
        elif own[0] >= 0.5:
            kinds[Kind.DUPLICATE] += 1
        else:
            kinds[Kind.BACKGROUND if other[0] <= 0.1 else Kind.CLASS_AND_BOX] += 1
    return kinds + Counter({Kind.MISSED: len(truth) - len(taken | near)})


def test_the_coco_sample_agrees_with_tidecv(shared):
    folder = shared / "scoring" / "coco"
    dataset = read_dataset(folder, need_images=False)
    samples = sorted(dataset.samples, key=lambda sample: sample.id)
    found = read_detections(folder / "instances_val2014_fakebbox100_results.json", dataset, samples)
    # From tidecv 1.0.1 through benchmarks/tide_agreement.py, over the classes that have objects.
    theirs = {
        "missed": (97, 0.10507),
        "wrong_class": (83, 0.16743),
        "loose_box": (1, 0.00247),
        "duplicate": (1, 0.00021),
        "background": (0, 0),
        "class_and_box": (0, 0),
    }
    assert diagnose(samples, found, 0).to_dict()["errors"] == {
        kind: {"count": count, "ap50_cost": pytest.approx(cost, abs=2e-4)}
        for kind, (count, cost) in theirs.items()
    }


@given(seeds, st.floats(0, 1))
def test_counts_at_a_threshold_equal_a_slow_count_of_the_boxes_above_it(seed, threshold):
    truths, found = simulate(seed, 2, objects=25)
    found = [boxes_of([*f.boxes, *f.boxes + 4], [*f.scores, *f.scores / 2], [*f.labels] * 2) for f in found]
    slow = sum((slow_kinds(t, f.above(threshold)) for t, f in zip(truths, found, strict=True)), Counter())
    assert diagnosed(truths, found, threshold).counts.sum(axis=0).tolist() == [slow[kind] for kind in Kind]


@pytest.mark.parametrize(
    ("kind", "box", "label", "cost"),
    [
        # Cats at 0 and 20, of which the second is found; a dog at 40, found. The surest box is the case's.
        (Kind.LOOSE_BOX, [0, 0, 10, 3], 0, (1 - 0.25) / 2),
        (Kind.WRONG_CLASS, [0, 0, 10, 10], 1, (1 - 0.5 + 1 - 0.5) / 2),
        (Kind.BACKGROUND, [0, 50, 10, 60], 0, (0.5 - 0.25) / 2),
        (Kind.CLASS_AND_BOX, [0, 0, 10, 3], 1, (1 - 0.5) / 2),
        (Kind.MISSED, [40, 0, 50, 10], 1, (1 - 0.5) / 2),
    ],
)
def test_a_cost_worked_out_by_hand(kind, box, label, cost):
    truth = boxes_of(row_of(3), None, [0, 0, 1])
    found = boxes_of([box, *row_of(2, start=1)], [0.9, 0.8, 0.7], [label, 0, 1])
    assert diagnosed([truth], [found], protocol="voc12").costs[kind] == pytest.approx(cost)


def test_with_nothing_detected_missing_costs_everything():
    figures = diagnosed([boxes_of(row_of(3))], [boxes_of([], [])]).to_dict()
    assert figures["errors"]["missed"] == {"ap50_cost": 1, "count": 3}
    assert figures["at_threshold"] == {"threshold": 0, "precision": None, "recall": 0}


@given(seeds, st.sampled_from(["coco", "voc07", "voc12"]), st.sampled_from([0, 0.3, 0.5, 1]))
def test_confusion_counts_each_object_and_detection_once(seed, protocol, threshold):
    diagnosis = diagnosed(*scene(seed), threshold, protocol=protocol)
    table, counts = diagnosis.mistakes.confusion(threshold), diagnosis.counts
    assert table[:-1].sum(axis=1).tolist() == [each.objects for each in diagnosis.scores.per_class.values()]
    assert (
        table[:, :-1].sum(axis=0).tolist() == counts[:, Kind.WRONG_CLASS : Kind.IGNORED].sum(axis=1).tolist()
    )
    assert table.diagonal()[:-1].tolist() == counts[:, Kind.RIGHT].tolist()
    assert all(0 <= cost <= 1 - diagnosis.scores.ap50 + 1e-9 for cost in diagnosis.costs.values())


def test_the_interval_usually_holds_the_score_of_many_pictures():
    whole = score(*simulate(1000, 2000))
    found = [diagnosed(*simulate(seed, 20)).intervals for seed in range(60)]
    for name, widest in (("ap", 0.25), ("ap50", 0.3)):
        low, high = np.array([getattr(each, name) for each in found]).T
        assert np.mean((low <= getattr(whole, name)) & (getattr(whole, name) <= high)) >= 0.88
        assert np.mean(high - low) < widest


def test_a_perfect_score_on_a_few_pictures_is_not_certain():
    truth = boxes_of(row_of(1))
    perfect = replace(truth, scores=np.ones(1))
    assert diagnosed([truth] * 4, [perfect] * 4).intervals.ap is None
    intervals = diagnosed([truth] * 10, [perfect] * 10).intervals
    assert intervals.ap50 == pytest.approx((10 / (10 + 2.262**2), 1), abs=0.002)  # Wilson's, for 10 of 10
    assert intervals.per_class == {"cat": intervals.ap, "dog": None}


@pytest.mark.parametrize("width", [10, 9.2, 1])
def test_a_few_objects_leave_ap_as_doubtful_as_ap50(width):
    doubt = diagnosed([boxes_of(row_of(1))] * 10, [boxes_of([[0, 0, width, 10]], [0.9])] * 10).intervals
    assert doubt.ap[0] <= doubt.ap50[0] < 0.7 and doubt.ap[1] > 0.3
