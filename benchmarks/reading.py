"""Time reading a large data set's labels in each format, beside supervision where it is installed.

    python benchmarks/reading.py --pictures 10000 100000

Each picture is a link to one small JPEG and has seven boxes, as in COCO. Small pictures favour supervision,
which decodes every one when it reads VOC. Seconds are CPU time, the best of --repeats, in a fresh process.
"""

import argparse
import importlib.util
import multiprocessing
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from boxwood.data.dataset import Dataset, Sample
from boxwood.data.formats import FORMATS
from boxwood.data.reading import read_dataset
from boxwood.detections import Detections

WIDTH, HEIGHT, BOXES = 160, 120, 7
CLASSES = tuple(f"class {number}" for number in range(80))
LINKS_TO_ONE_FILE = 1000  # file systems limit them


def write_data(root: Path, format: str, count: int) -> None:
    writer = FORMATS[format].writer
    assert writer
    folder = root / writer.pictures.format(split="")
    folder.mkdir(parents=True)
    random = np.random.default_rng(0)
    samples = []
    for number in range(count):
        path = folder / f"{number:06}.jpg"
        if number % LINKS_TO_ONE_FILE:
            os.link(samples[-1].path, path)
        else:
            Image.new("RGB", (WIDTH, HEIGHT), "teal").save(path)
        corners = random.integers(0, 60, (BOXES, 2))
        boxes = np.hstack([corners, corners + random.integers(4, 60, (BOXES, 2))]).astype(float)
        truth = Detections(boxes, random.integers(0, len(CLASSES), BOXES), CLASSES)
        samples.append(Sample(path, WIDTH, HEIGHT, truth))
    writer.write(Dataset(root, format, CLASSES, tuple(samples)), root)


def boxwood_seconds(root: Path, format: str) -> tuple[float, int]:
    start = time.process_time()
    dataset = read_dataset(root)
    return time.process_time() - start, len(dataset.samples)


def supervision_seconds(root: Path, format: str) -> tuple[float, int]:
    from supervision import DetectionDataset

    read, *paths = {
        "coco": (DetectionDataset.from_coco, "images", "annotations/instances.json"),
        "voc": (DetectionDataset.from_pascal_voc, "JPEGImages", "Annotations"),
        "yolo": (DetectionDataset.from_yolo, "images", "labels", "data.yaml"),
    }[format]
    start = time.process_time()
    dataset = read(*(str(root / path) for path in paths))
    return time.process_time() - start, len(dataset)


def best_seconds(reader, root: Path, format: str, count: int, repeats: int) -> float:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        runs = [pool.apply(reader, (root, format)) for _ in range(repeats)]
    assert all(pictures == count for _, pictures in runs), runs
    return min(seconds for seconds, _ in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pictures", type=int, nargs="+", default=[10_000])
    parser.add_argument("--formats", nargs="+", default=["coco", "voc", "yolo", "csv"])
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    has_peer = importlib.util.find_spec("supervision") is not None
    print("| Format | Pictures | Boxwood, s | supervision, s | Ratio |\n|---|---|---|---|---|")
    for format in options.formats:
        for count in options.pictures:
            with tempfile.TemporaryDirectory() as scratch:
                job = Path(scratch), format, count
                write_data(*job)
                ours, peer = best_seconds(boxwood_seconds, *job, options.repeats), "|"
                if has_peer and format != "csv":
                    theirs = best_seconds(supervision_seconds, *job, options.repeats)
                    peer = f"{theirs:.2f} | {theirs / ours:.1f}×"
            print(f"| {format} | {count:,} | {ours:.2f} | {peer} |", flush=True)


if __name__ == "__main__":
    main()
