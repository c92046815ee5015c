import contextlib
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from evaluation.scenes import CLASSES, boxes_of, row_of, scene
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from boxwood import BoxwoodError, Detections
from boxwood.boxes import area, iou, to_xywh
from boxwood.evaluation import matching
from boxwood.evaluation.scores import score
from boxwood.evaluation.threshold import DEFAULT_THRESHOLD, best_threshold

PROTOCOLS = ["coco", "voc07", "voc12"]


def pycocotools_scores(truths, found, cap=100):
    def rows(pictures):
        return [
            {"image_id": image, "category_id": int(picture.labels[row]), "bbox": box}
            | (
                {"iscrowd": int(picture.crowd[row]), "area": area(picture.boxes)[row]}
                if picture.scores is None
                else {"score": picture.scores[row]}
            )
            for image, picture in enumerate(pictures)
            for row, box in enumerate(to_xywh(picture.boxes).tolist())
        ]

    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {
            "images": [{"id": image} for image in range(len(truths))],
            "categories": [{"id": 0}, {"id": 1}],
            "annotations": [row | {"id": number} for number, row in enumerate(rows(truths), 1)],
        }
        truth.createIndex()
        run = COCOeval(truth, truth.loadRes(rows(found)), "bbox")
        run.params.maxDets = [cap]
        run.evaluate()
        run.accumulate()

    def mean(values):
        return values[values >= 0].mean() if (values >= 0).any() else None

    precision = run.eval["precision"]  # (IoU, recall, class, size, cap)
    return [
        mean(precision[..., 0, :]) or 0,
        mean(precision[0, :, :, 0]) or 0,
        mean(run.eval["recall"][..., 0, :]) or 0,
        *(mean(precision[:, :, label, 0]) for label in range(2)),
        *(mean(precision[..., size, :]) for size in (1, 2, 3)),
    ]


def figures(scores):
    per_class = [each.ap for each in scores.per_class.values()]
    return [scores.ap, scores.ap50, scores.recall, *per_class, *scores.per_size.values()]


def slow_voc_ap(truths, found, label, protocol, floor):
    ranked = sorted(
        (-picture.scores[row], image, row)
        for image, picture in enumerate(found)
        for row in np.flatnonzero(picture.labels == label)
    )
    own = [truth[truth.labels == label] for truth in truths]
    objects = sum((~truth.difficult).sum() for truth in own)
    if not objects:
        return None
    taken, judged, curve = set(), 0, []
    for _, image, row in ranked:
        overlaps = iou(found[image].boxes[[row]], own[image].boxes)[0]
        if overlaps.max(initial=0) >= floor:
            if own[image].difficult[overlaps.argmax()]:
                continue
            taken.add((image, overlaps.argmax()))
        judged += 1
        curve.append((len(taken), len(taken) / judged))
    needed = [step * objects / 10 for step in range(11)] if protocol == "voc07" else range(1, objects + 1)
    return np.mean([max((p for hits, p in curve if hits >= need), default=0) for need in needed])


@given(st.integers(0, 10**6))
def test_coco_equals_pycocotools(seed):
    truths, found = scene(seed)
    assert figures(score(truths, found, by_size=True)) == pytest.approx(pycocotools_scores(truths, found))


@pytest.mark.parametrize(("objects", "cap_grows"), [(30, False), (200, True)])
def test_many_detections_equal_pycocotools_at_the_reported_cap(objects, cap_grows, monkeypatch):
    monkeypatch.setattr(matching, "OVERLAPS_AT_ONCE", 500)
    truths, found = scene(1, objects, detections=2000)
    scores = score(truths, found, by_size=True)
    assert max(np.bincount(picture.labels).max() for picture in found) > scores.max_detections
    assert (scores.max_detections > 100) == cap_grows
    assert figures(scores) == pytest.approx(pycocotools_scores(truths, found, scores.max_detections))


@given(st.integers(0, 10**6), st.sampled_from(["voc07", "voc12"]), st.sampled_from([0.3, 0.5, 0.75]))
def test_voc_equals_a_slow_obvious_version(seed, protocol, floor):
    truths, found = scene(seed)
    truths = [truth[~truth.crowd] for truth in truths]
    per_class = score(truths, found, protocol=protocol, iou=floor).per_class
    for label, name in enumerate(CLASSES):
        assert per_class[name].ap == pytest.approx(slow_voc_ap(truths, found, label, protocol, floor))
        assert per_class[name].ap50 == pytest.approx(slow_voc_ap(truths, found, label, protocol, 0.5))


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("count", [1, 150])
def test_perfect_boxes_score_one_however_crowded(protocol, count):
    found = boxes_of(row_of(count), np.linspace(1, 0.1, count))
    assert score([boxes_of(row_of(count))], [found], protocol=protocol).ap == 1


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_nothing_found_or_nothing_to_find_scores_zero(protocol):
    nothing, something = Detections.empty(CLASSES), boxes_of(row_of(1), [1])
    for truths, found in [([something], [nothing]), ([nothing], [something]), ([], [])]:
        scores = score(truths, found, protocol=protocol, by_size=True)
        assert json.loads(json.dumps(scores.to_dict(), allow_nan=False))["ap"] == 0


def test_a_recall_of_exactly_three_tenths_counts_under_voc07():
    scores = score([boxes_of(row_of(10))], [boxes_of(row_of(3), [1, 1, 1])], protocol="voc07")
    assert scores.ap == pytest.approx(4 / 11)


def test_a_taken_best_box_is_wrong_under_voc_only():
    truth = boxes_of([[0, 0, 10, 10], [2, 0, 12, 10]])
    found = boxes_of([[0, 0, 10, 10], [0, 0, 10, 10]], [0.9, 0.8])
    assert score([truth], [found], protocol="voc12").ap50 == 0.5
    assert score([truth], [found], protocol="coco").ap50 == 1


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_crowd_absorbs_detections_but_not_those_of_an_object_inside_it(protocol):
    truth = boxes_of([[0, 0, 100, 100], [1, 0, 11, 10]], crowd=[True, False])
    found = boxes_of(row_of(3), [0.1, 0.9, 0.8])
    assert score([truth], [found], protocol=protocol).ap50 == 1


def test_sizes_go_by_the_stated_area_or_else_the_boxs():
    truth = replace(boxes_of(row_of(2)), areas=np.array([np.nan, 2000]))
    scores = score([truth], [boxes_of(row_of(1), [1])], by_size=True)
    assert scores.per_size == {"small": 1, "medium": 0, "large": None}


def test_classes_are_matched_by_name():
    truth = boxes_of(row_of(2), labels=[0, 1])
    found = boxes_of(row_of(3), [0.5, 0.5, 0.9], [2, 1, 0], classes=("bird", "dog", "cat"))
    scores = score([truth], [found])
    assert (scores.ap, list(scores.per_class)) == (1, ["cat", "dog"])


@pytest.mark.parametrize("options", [{"protocol": "voc"}, {"iou": 0}, {"iou": 50}, {"iou": float("nan")}])
def test_bad_options_are_refused(options):
    with pytest.raises(BoxwoodError):
        score([], [], **options)


def test_the_threshold_lies_midway_between_right_and_wrong():
    found = boxes_of(row_of(20), [0.8] * 10 + [0.2] * 10)
    assert best_threshold([boxes_of(row_of(10))], [found]) == pytest.approx(0.5)


def test_too_little_to_choose_by_gives_the_default_threshold():
    assert best_threshold([boxes_of(row_of(3))], [boxes_of(row_of(3), [0.9] * 3)]) == DEFAULT_THRESHOLD
    assert best_threshold([boxes_of(row_of(20))], [boxes_of(row_of(1, 30), [0.9])]) == DEFAULT_THRESHOLD


@pytest.mark.parametrize(
    ("objects", "right", "wrong"),
    [
        (10, [0.02] * 10, []),  # only the faintest boxes
        (10, [0.06] * 3, [0.1] * 9),  # a few found
        (40, [0.06] * 12, [0.1] * 200),  # enough found, among far more false alarms
    ],
)
def test_a_barely_trained_model_gets_the_default_threshold(objects, right, wrong):
    found = boxes_of(row_of(len(right)) + row_of(len(wrong), 100), right + wrong)
    assert best_threshold([boxes_of(row_of(objects))], [found]) == DEFAULT_THRESHOLD


def test_a_chosen_threshold_is_never_among_the_faintest_scores():
    assert 0.05 <= best_threshold([boxes_of(row_of(10))], [boxes_of(row_of(10), [0.06] * 10)]) <= 0.06


@given(st.lists(st.integers(3, 50), min_size=60, max_size=60))
def test_no_threshold_has_a_clearly_better_f1(steps):
    scores = np.array(steps) / 50  # the first 30 are right

    def f1(threshold):
        return 2 * (scores[:30] >= threshold).sum() / ((scores >= threshold).sum() + 40)

    chosen = best_threshold([boxes_of(row_of(40, -10))], [boxes_of(row_of(60), scores)])
    assert f1(chosen) >= 0.99 * max(map(f1, scores))
