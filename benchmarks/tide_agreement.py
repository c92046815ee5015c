"""Boxwood's mistakes by kind beside tidecv's, on COCO labels and a COCO results list.

pip install --no-deps tidecv appdirs seaborn   # its own OpenCV wheel would clash with Boxwood's
python benchmarks/tide_agreement.py instances.json results.json

tidecv's mean includes, as 0, each class with detections but no objects. COCO's and Boxwood's leave those out,
so the middle column takes tidecv's own AP of each class and averages as they do.
"""

import argparse
import json
from collections import Counter
from pathlib import Path
from statistics import fmean

import tidecv

from boxwood.data.reading import read_dataset
from boxwood.evaluation.diagnosis import diagnose
from boxwood.evaluation.results import read_detections

NAMES = {
    "Miss": "missed",
    "Cls": "wrong_class",
    "Loc": "loose_box",
    "Dupe": "duplicate",
    "Bkg": "background",
    "Both": "class_and_box",
}


def run_tide(labels: Path, results: Path, cap: int):
    """tidecv caps a picture's detections, and COCO those of each class on it. Both get COCO's here."""
    truth = tidecv.Data("truth", max_dets=10**9)
    content = json.loads(labels.read_text(encoding="utf-8"))
    for image in content["images"]:
        truth.add_image(image["id"], image["file_name"])
    for category in content["categories"]:
        truth.add_class(category["id"], category["name"])
    for box in content["annotations"]:
        add = truth.add_ignore_region if box.get("iscrowd") else truth.add_ground_truth
        add(box["image_id"], box["category_id"], box["bbox"])
    found, counts = tidecv.Data("found"), Counter()
    for box in sorted(json.loads(results.read_bytes()), key=lambda box: -box["score"]):
        group = box["image_id"], box["category_id"]
        counts[group] += 1
        if counts[group] <= cap:
            found.add_detection(*group, box["score"], box["bbox"])
    return tidecv.TIDE().evaluate(truth, found)


def mean_with_objects(table) -> float:
    return fmean(each.get_ap() for each in table.objs.values() if each.num_gt_positives)


def main(labels: Path, results: Path) -> None:
    dataset = read_dataset(labels, need_images=False)
    samples = sorted(dataset.samples, key=lambda sample: sample.id)
    diagnosis = diagnose(samples, read_detections(results, dataset, samples), threshold=0)
    ours, run = diagnosis.to_dict()["errors"], run_tide(labels, results, diagnosis.scores.max_detections)
    base = mean_with_objects(run.ap_data)
    print(f"{'':14}{'Count':>8}{'tidecv':>8}{'Cost':>10}{'same mean':>10}{'tidecv':>10}")
    print(f"{'AP50':30}{100 * diagnosis.scores.ap50:10.3f}{base:10.3f}{run.ap:10.3f}")
    for kind, cost in run.fix_main_errors().items():
        name = NAMES[kind.short_name]
        same_mean = mean_with_objects(run.fix_errors(lambda error, kind=kind: isinstance(error, kind))) - base
        counts = f"{ours[name]['count']:8}{len(run.error_dict[kind]):8}"
        print(f"{name:14}{counts}{100 * ours[name]['ap50_cost']:10.3f}{max(same_mean, 0):10.3f}{cost:10.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Compare mistakes by kind with tidecv.")
    parser.add_argument("labels", type=Path)
    parser.add_argument("results", type=Path)
    main(**vars(parser.parse_args()))
