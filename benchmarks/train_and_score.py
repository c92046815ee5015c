"""Train with the real command and an empty cache on each data set, and score its test split with pycocotools.

    python benchmarks/train_and_score.py cells:trainval:test fish:train:valid --time 30s --seeds 3

Arguments after `--` go to `boxwood train`. `--peer FILE` adds ratios to a peer's figures, given as
{"cells": {"seconds": 383, "ap": 0.521}}, by each data set's folder or file name. Needs Linux or macOS.
"""

import argparse
import contextlib
import io
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import median
from typing import Any

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from boxwood import BoxwoodError
from boxwood.boxes import to_xywh
from boxwood.data.dataset import Dataset, Sample
from boxwood.data.reading import read_dataset
from boxwood.data.splits import evaluation_split, training_split

BOXWOOD = Path(sysconfig.get_path("scripts")) / "boxwood"
Figures = dict[str, Any]


def split_in_two(dataset: Dataset, train_name: str, test_name: str) -> tuple[list[Sample], list[Sample]]:
    """The training and test pictures, with none in both."""
    name, test = evaluation_split(dataset, test_name or None)
    if train_name:
        train = evaluation_split(dataset, train_name)[1]
    else:
        split = training_split(dataset, None, seed=0)
        train = (*split.train, *split.validation)
    hidden = set(test)
    kept = [sample for sample in train if sample not in hidden]
    if not kept:
        raise BoxwoodError(
            f"{dataset.root} has no pictures outside {name}. Give DATA:TRAIN_SPLIT:TEST_SPLIT."
        )
    return kept, list(test)


def as_coco(samples: Sequence[Sample], classes: Sequence[str]) -> dict[str, Any]:
    images, annotations = [], []
    for number, sample in enumerate(samples, 1):
        size = {"width": sample.width, "height": sample.height}
        images.append({"id": number, "file_name": str(sample.path.absolute())} | size)
        truth = sample.truth
        for row, box in enumerate(to_xywh(truth.boxes).tolist()):
            ids = {"id": len(annotations) + 1, "image_id": number, "category_id": int(truth.labels[row]) + 1}
            crowd = int(truth.crowd is not None and truth.crowd[row])
            annotations.append(ids | {"bbox": box, "area": box[2] * box[3], "iscrowd": crowd})
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}


def training_copy(samples: Sequence[Sample], classes: Sequence[str], folder: Path) -> Path:
    """A COCO file beside links to its pictures alone, so that training cannot see the test split."""
    content = as_coco(samples, classes)
    folder.mkdir()
    for image, sample in zip(content["images"], samples, strict=True):
        link = folder / sample.path.name
        if link.exists():
            link = link.with_stem(f"{link.stem}-{image['id']}")
        link.symlink_to(sample.path.absolute())
        image["file_name"] = link.name
    labels = folder / "labels.json"
    labels.write_text(json.dumps(content), encoding="utf-8")
    return labels


def train(labels: Path, run: Path, cache: Path, arguments: Sequence[str]) -> Figures:
    """Run `boxwood train`, and measure it from start to exit."""
    command = [BOXWOOD, "train", labels, "--out", run, *arguments]
    start = time.perf_counter()
    with subprocess.Popen(command, env=os.environ | {"BOXWOOD_CACHE": cache}, stdout=sys.stderr) as process:
        _, status, usage = os.wait4(process.pid, 0)  # unlike getrusage, this child's peak alone
    seconds = time.perf_counter() - start
    if status:
        raise BoxwoodError(f"boxwood train ended with {os.waitstatus_to_exitcode(status)}; see above.")
    return {
        "seconds": seconds,
        "peak_gb": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9,
        "stages": json.loads((run / "metrics.json").read_bytes())["seconds"],
    }


def score(run: Path, test: dict[str, Any]) -> Figures:
    """pycocotools' AP and AP50 of all that `boxwood predict` finds in the test pictures."""
    image_ids = {image["file_name"]: image["id"] for image in test["images"]}
    category_ids = {category["name"]: category["id"] for category in test["categories"]}
    paths, results = list(image_ids), []
    for start in range(0, len(paths), 2000):  # a command line has a limit
        command = [
            BOXWOOD,
            "predict",
            "--model",
            run,
            "--threshold",
            "0",
            "--json",
            *paths[start : start + 2000],
        ]
        for line in subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines():
            picture = json.loads(line)
            for found in picture["detections"]:
                x1, y1, x2, y2 = found["box"]
                ids = {"image_id": image_ids[picture["image"]], "category_id": category_ids[found["label"]]}
                results.append(ids | {"bbox": [x1, y1, x2 - x1, y2 - y1], "score": found["score"]})
    if not results:
        return {"ap": 0.0, "ap50": 0.0}
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = test
        truth.createIndex()
        scoring = COCOeval(truth, truth.loadRes(results), "bbox")
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
    return {"ap": float(scoring.stats[0]), "ap50": float(scoring.stats[1])}


def medians(runs: Sequence[Figures]) -> Figures:
    stages = dict.fromkeys(stage for run in runs for stage in run["stages"])
    return {key: median(run[key] for run in runs) for key in ("ap", "ap50", "seconds", "peak_gb")} | {
        "stages": {stage: median(run["stages"].get(stage, 0) for run in runs) for stage in stages}
    }


def describe(title: str, figures: Figures, peer: Figures | None) -> str:
    lines = [
        f"{title}: AP {100 * figures['ap']:.1f}, AP50 {100 * figures['ap50']:.1f}, "
        f"{figures['seconds']:.1f} s, {figures['peak_gb']:.2f} GB at peak",
        "    " + ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in figures["stages"].items()),
    ]
    if peer:
        ap, speed = figures["ap"] / peer["ap"], peer["seconds"] / figures["seconds"]
        lines.append(f"    {ap:.0%} of the peer's AP, {speed:.1f} times as fast")
    return "\n".join(lines)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sets", nargs="+", metavar="DATA[:TRAIN_SPLIT[:TEST_SPLIT]]")
    parser.add_argument("--time", help="the budget of each run, such as 30s")
    parser.add_argument("--seeds", type=int, default=1, help="runs for each set, with seeds from 0")
    parser.add_argument(
        "--peer", type=Path, metavar="FILE", help="a peer's seconds and AP for each set, as JSON"
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the run folders here")
    parser.add_argument("--pictures", type=int, help="train on a random part of this many pictures")
    parser.add_argument(
        "--rerun", metavar="TIME", help="first train without 10 pictures, then go on with all for TIME"
    )
    end = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_args(arguments[:end])
    extra = (["--time", options.time] if options.time else []) + arguments[end + 1 :]
    peers = json.loads(options.peer.read_bytes()) if options.peer else {}

    for spec in options.sets:
        data, train_name, test_name = [*spec.split(":"), "", ""][:3]
        name, dataset = Path(data).resolve().name, read_dataset(data)
        training, test = split_in_two(dataset, train_name, test_name)
        count = min(options.pictures or len(training), len(training))
        print(f"{name}: {count} pictures to train on, {len(test)} to test", flush=True)
        runs, truth = [], as_coco(test, dataset.classes)
        for seed in range(options.seeds):
            with tempfile.TemporaryDirectory() as scratch:
                chosen = [training[at] for at in sorted(Random(seed).sample(range(len(training)), count))]
                cache, given = Path(scratch, "cache"), ["--seed", str(seed), *extra]
                if options.rerun:
                    earlier = Path(scratch, "earlier")
                    labels = training_copy(chosen[:-10], dataset.classes, Path(scratch, "fewer"))
                    figures = train(labels, earlier, cache, given) | score(earlier, truth)
                    print(describe(f"{name}, seed {seed}, 10 pictures fewer", figures, None), flush=True)
                    given += ["--time", options.rerun, "--from", str(earlier)]
                labels = training_copy(chosen, dataset.classes, Path(scratch, "data"))
                run = (options.keep or Path(scratch)) / f"{name}-{seed}"
                runs.append(train(labels, run, cache, given) | score(run, truth))
            print(describe(f"{name}, seed {seed}", runs[-1], peers.get(name)), flush=True)
        if len(runs) > 1:
            print(describe(f"{name}, median of {len(runs)}", medians(runs), peers.get(name)), flush=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except BoxwoodError as error:
        sys.exit(f"Error: {error}")
