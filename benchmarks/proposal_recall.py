"""How many objects selective search proposes, beside its paper's figures for VOC2007 test.

python benchmarks/proposal_recall.py DATA [--split NAME] [--pictures N] [--sizes 500 224]
"""

import argparse
import os
import tempfile
import time

import numpy as np

from boxwood.boxes import iou
from boxwood.data.dataset import Sample
from boxwood.data.reading import read_dataset
from boxwood.data.splits import evaluation_split
from boxwood.parallel import ordered_map
from boxwood.proposals import Proposer

PUBLISHED = "| Published, fast mode | 2134 | | 0.980 | 0.804 | |"


def measure(samples: list[Sample], size: int) -> str:
    started = time.process_time()
    proposals = list(ordered_map(Proposer(size).propose, [sample.path for sample in samples]))
    seconds = (time.process_time() - started) / len(samples)
    overlaps, labels = [], []
    for sample, boxes in zip(samples, proposals, strict=True):
        truth = sample.truth if sample.truth.difficult is None else sample.truth[~sample.truth.difficult]
        overlaps += iou(truth.boxes, boxes).max(axis=1).tolist()
        labels += truth.labels.tolist()
    best = np.array(overlaps)
    # The paper averages within each class, and then over classes.
    by_class = [best[np.equal(labels, label)] for label in set(labels)]
    recall = np.mean([np.mean(each >= 0.5) for each in by_class])
    mean_best = np.mean([each.mean() for each in by_class])
    return (
        f"| Long side {size} | {np.mean([len(boxes) for boxes in proposals]):.0f} "
        f"| {np.mean(best >= 0.5):.3f} of {len(best)} | {recall:.3f} | {mean_best:.3f} | {seconds:.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--split")
    parser.add_argument("--pictures", type=int, help="the first N of the split")
    parser.add_argument("--sizes", type=int, nargs="+", default=[500])
    options = parser.parse_args()
    split, samples = evaluation_split(read_dataset(options.data), options.split)
    chosen = list(samples[: options.pictures])

    print(f"{len(chosen)} pictures of {split}, difficult objects left out. Recall is at IoU 0.5.\n")
    print("| Search | Boxes | Recall, all objects | Recall, mean of classes | MABO | CPU seconds |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["BOXWOOD_CACHE"] = cache  # empty, so that the search itself is timed
        for size in options.sizes:
            print(measure(chosen, size), flush=True)
    print(PUBLISHED)


if __name__ == "__main__":
    main()
