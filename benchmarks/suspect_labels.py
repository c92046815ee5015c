"""Spoil 5% of a split's boxes on purpose, and count how many `check --suspects` ranks near the top.

    python benchmarks/suspect_labels.py cells:trainval fish:train --seeds 1 2 --keep predictions/

Half of the spoilt boxes are removed, and half renamed to another class at random. Where `cleanlab` can be
imported, it ranks the same predictions. It is no dependency of Boxwood: `pip install cleanlab`.
"""

import argparse
import importlib.util
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from boxwood import BoxwoodError, Detections
from boxwood.boxes import iou
from boxwood.data.dataset import Dataset, Sample
from boxwood.data.reading import read_dataset
from boxwood.data.splits import evaluation_split, screened
from boxwood.evaluation.scores import score
from boxwood.progress import progress_bar
from boxwood.suspects.folds import make_folds
from boxwood.suspects.ranking import Kind, Suspect, rank
from boxwood.training.clock import Clock, parse_seconds
from boxwood.training.meter import Meter
from boxwood.training.request import Request

SPOILT_SHARE = 0.05
CLEANLAB_THRESHOLDS = (0.95, 0.7, 0.5, 0.4, 0.3, 0.2, 0.1)  # its default first

Found = Mapping[Sample, Detections]


@dataclass(frozen=True)
class Fault:
    image: Path
    kind: Kind
    box: np.ndarray
    name: str  # the original class


def read_split(spec: str) -> Dataset:
    data, _, split = spec.partition(":")
    dataset = read_dataset(data)
    return replace(dataset, samples=evaluation_split(dataset, split or "all")[1], splits={})


def corrupted(dataset: Dataset, seed: int) -> tuple[Dataset, list[Fault]]:
    random, classes = np.random.default_rng(seed), dataset.classes
    counts = [len(sample.truth) for sample in dataset.samples]
    chosen = random.permutation(sum(counts))[: round(SPOILT_SHARE * sum(counts))]
    removed, shifts = np.zeros(sum(counts), dtype=bool), np.zeros(sum(counts), dtype=int)
    removed[chosen[::2]] = True
    shifts[chosen[1::2]] = random.integers(1, len(classes), len(chosen) // 2)
    samples, faults, ends = [], [], np.cumsum(counts)[:-1]
    for sample, gone, shift in zip(
        dataset.samples, np.split(removed, ends), np.split(shifts, ends), strict=True
    ):
        truth = sample.truth
        for kind, rows in (("missing", gone), ("wrong_class", shift > 0)):
            faults += [
                Fault(sample.path, kind, truth.boxes[row], classes[truth.labels[row]])
                for row in np.flatnonzero(rows)
            ]
        samples.append(
            replace(sample, truth=replace(truth, labels=(truth.labels + shift) % len(classes))[~gone])
        )
    return replace(dataset, samples=tuple(samples)), faults


def predictions(dataset: Dataset, seconds: float | None, epochs: int | None, kept: Path | None) -> Found:
    """The heads' detections, which are read from `kept` if it exists, and else written there."""
    if kept and kept.exists():
        with np.load(kept) as file:
            tables = {dataset.samples[int(index)]: file[index] for index in file}
        return {
            sample: Detections(table[:, :4], table[:, 4].astype(np.int64), dataset.classes, table[:, 5])
            for sample, table in tables.items()
        }
    request = Request(seconds=seconds, epochs=epochs)
    clock = Clock(time.monotonic(), request.seconds)
    from boxwood.suspects.judging import judge

    with progress_bar() as update:
        found = judge(request, dataset, make_folds(*screened(dataset, dataset.samples)), Meter(clock, update))
    print(f"Judged {len(found)} of {len(dataset.samples)} pictures in {clock.spent():.0f} s", file=sys.stderr)
    if kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
        tables = {
            str(index): np.column_stack([each.boxes, each.labels, each.scores])
            for index, sample in enumerate(dataset.samples)
            if (each := found.get(sample)) is not None
        }
        np.savez(kept, **tables)
    return found


def by_cleanlab(found: Found) -> dict[str, list[Suspect]]:
    """Its overlooked and swapped boxes at each threshold, merged by score and also in turns."""
    from cleanlab.object_detection.rank import compute_overlooked_box_scores, compute_swap_box_scores

    found = {sample: each.above(min(CLEANLAB_THRESHOLDS)) for sample, each in found.items()}
    found = {sample: each[each.labels.argsort(kind="stable")] for sample, each in found.items()}  # its order
    labels = [{"bboxes": sample.truth.boxes, "labels": sample.truth.labels} for sample in found]
    tables = [
        [np.column_stack([each.boxes, each.scores])[each.labels == k] for k in range(len(each.classes))]
        for each in found.values()
    ]

    def listed(kind: Kind, boxes: Iterable[Detections], qualities: Iterable[np.ndarray]) -> list[Suspect]:
        suspects = [
            Suspect(sample.path, kind, tuple(box), None, "", 1 - quality)
            for sample, each, own in zip(found, boxes, qualities, strict=True)
            for box, quality in zip(each.boxes, own, strict=True)
            if quality < 1  # not where it is NaN
        ]
        return sorted(suspects, key=lambda suspect: -suspect.score)

    rankings = {}
    for threshold in CLEANLAB_THRESHOLDS:
        inputs = {"labels": labels, "predictions": tables, "high_probability_threshold": threshold}
        missing = listed("missing", found.values(), compute_overlooked_box_scores(**inputs))
        swapped = listed("wrong_class", (each.truth for each in found), compute_swap_box_scores(**inputs))
        rankings[f"cleanlab {threshold}, by score"] = sorted(missing + swapped, key=lambda each: -each.score)
        rankings[f"cleanlab {threshold}, in turns"] = [*filter(None, chain(*zip_longest(missing, swapped)))]
    return rankings


def places(faults: Sequence[Fault], suspects: Sequence[Suspect], *, named: bool = False) -> np.ndarray:
    """Where each fault is listed: as its own kind, at an IoU of 0.5, and if `named` with its true class.

    A suspect stands for one fault at most. A fault that is not listed has an endless place.
    """
    by_picture = defaultdict(dict)
    for place, suspect in enumerate(suspects):
        by_picture[suspect.image, suspect.kind][place] = suspect
    result = np.full(len(faults), np.inf)
    for index, fault in enumerate(faults):
        left = by_picture[fault.image, fault.kind]
        for place, suspect in left.items():
            if iou(fault.box[None], np.array([suspect.box])) >= 0.5 and (
                not named or suspect.suggested == fault.name
            ):
                result[index] = place
                del left[place]
                break
    return result


def table(dataset: Dataset, faults: Sequence[Fault], found: Found) -> str:
    removed = np.array([fault.kind == "missing" for fault in faults])
    tenth = round(0.1 * (sum(len(sample.truth) for sample in dataset.samples) + removed.sum()))

    def row(name: str, suspects: Sequence[Suspect], count: int, named: bool = False) -> str:
        hit = places(faults, suspects, named=named) < count
        shares = "".join(f"{each.mean():9.0%}" for each in (hit, hit[removed], hit[~removed]))
        precision = hit.sum() / max(min(count, len(suspects)), 1)
        return f"  {name:<48}{len(suspects):7}{count:6}{shares}{precision:11.0%}"

    ours = rank(found)
    ap50 = score([sample.truth for sample in found], list(found.values())).ap50
    lines = [
        f"  {removed.sum()} removed, {(~removed).sum()} renamed; the heads' AP50 is {100 * ap50:.1f}",
        f"  {'':<48} listed  read    found  removed  renamed  precision",
        row("Boxwood, a tenth of the boxes", ours, tenth),
        row("Boxwood, as many as were spoilt, rightly named", ours, len(faults), named=True),
        row("Boxwood, a tenth of its own list", ours, len(ours) // 10),
    ]
    if importlib.util.find_spec("cleanlab"):
        rankings = by_cleanlab(found)
        lines.append(row(*next(iter(rankings.items())), tenth))
        for count in (tenth, len(faults)):  # its best setting, chosen with hindsight
            best = max(rankings, key=lambda name: (places(faults, rankings[name]) < count).sum())
            lines.append(row(best, rankings[best], count))
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sets", nargs="+", metavar="DATA[:SPLIT]")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1], help="each spoils other boxes")
    parser.add_argument("--time", type=parse_seconds, help="the budget of each run; by default the command's")
    parser.add_argument("--epochs", type=int, help="in place of a time")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep predictions here, and use them again")
    options = parser.parse_args()
    for spec in options.sets:
        name, clean = Path(spec.partition(":")[0]).resolve().name, read_split(spec)
        for seed in options.seeds:
            dataset, faults = corrupted(clean, seed)
            kept = options.keep and options.keep / f"{name}-{seed}.npz"
            found = predictions(dataset, options.time, options.epochs, kept)
            print(f"{name}, seed {seed}\n{table(dataset, faults, found)}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except BoxwoodError as error:
        sys.exit(f"Error: {error}")
