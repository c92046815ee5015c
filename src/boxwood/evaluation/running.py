"""Trying a detector, or a file of detections, on one split of a data set."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from boxwood.data.classes import ClassChoice, choose_classes, new_names
from boxwood.data.dataset import Dataset, Sample
from boxwood.data.duplicates import Prints, fingerprints
from boxwood.data.problems import Kind
from boxwood.data.roles import role_of
from boxwood.data.splits import claimed_for_training, evaluation_split, find_leaks, screened
from boxwood.detections import Detections
from boxwood.errors import BoxwoodError
from boxwood.evaluation.matching import ignored_boxes
from boxwood.evaluation.protocols import rules_of
from boxwood.evaluation.results import read_detections, some
from boxwood.evaluation.scores import Scores, score
from boxwood.parallel import ordered_map
from boxwood.progress import progress_bar, say

if TYPE_CHECKING:
    from boxwood.inference.detector import Detector

# A score over fewer pictures than its user thinks must not pass in silence.
LEFT_OUT = (Kind.BROKEN_LABELS, Kind.BROKEN_PICTURE, Kind.MISSING_PICTURE, Kind.UNCERTAIN_SIZE)
MOST_TO_COMPARE = 5000  # pictures that are decoded only to look for near-copies: some seconds


@dataclass(frozen=True)
class Trial:
    """One split's pictures and what was detected on them, ready to score."""

    split: str
    samples: list[Sample]
    found: list[Detections]
    leaking: set[str]  # POSIX paths of pictures that have a near-copy in training
    learnt: int  # how many of the pictures the model has learnt

    def scores(self, protocol: str, iou: float | None) -> Scores:
        truths = [sample.truth for sample in self.samples]
        return replace(score(truths, self.found, protocol=protocol, iou=iou, by_size=True), split=self.split)


def run_trial(
    source: "Detector | Path",
    data: Path,
    whole: Dataset,
    *,
    split: str | None,
    classes: ClassChoice | None,
    protocol: str = "coco",
) -> Trial:
    """`source` is a detector, or the path of a file of detections. `whole` was read from `data`."""
    dataset = whole if classes is None else choose_classes(whole, classes)
    split_name, samples = evaluation_split(dataset, split)
    training = claimed_for_training(dataset) if role_of(split_name) in ("val", "test") else ()
    if isinstance(source, Path):
        prints = _prints_if_cheap((*samples, *training)) if training else {}
    else:
        dataset, prints = screened(dataset, (*samples, *training))
        samples = evaluation_split(dataset, split_name)[1]
    leaking = {leak.file for leak in find_leaks(dataset, prints)} if training else set()
    if not any(len(sample.truth) for sample in samples):
        raise BoxwoodError(f"{data} has no objects in {split_name}. Name a labelled split with --split.")
    if all(ignored_boxes(sample.truth, rules_of(protocol)).all() for sample in samples):
        raise BoxwoodError(
            f"{data} has only crowds or difficult objects in {split_name}, which the {protocol} rules "
            "ignore. Name another split with --split."
        )
    for kind, count in Counter(each.kind for each in dataset.problems if each.kind in LEFT_OUT).items():
        say(f"The data set has {kind.value} ({count}). `boxwood check` lists them.")

    # What becomes of each of the data's classes; None drops it.
    fates: dict[str, str | None] = (
        {} if classes is None else dict.fromkeys(whole.classes) | new_names(classes)
    )
    if isinstance(source, Path):
        found = read_detections(source, whole, evaluation_split(whole, split_name)[1])
        _compare_classes(str(source), found[0].classes, fates, dataset, samples)
    else:
        if set(source.classes) <= set(dataset.classes):  # trained with this choice of classes already
            fates = {}
        _compare_classes("The model", source.classes, fates, dataset, samples)
        found = predict_samples(source, samples)
    if learnt := 0 if isinstance(source, Path) else _count_learnt(source, samples):
        say(f"The score flatters: the model has learnt {learnt:,} of {len(samples):,} pictures.")
    if leaks := sum(sample.path.as_posix() in leaking for sample in samples):
        say(
            f"The score may flatter: {leaks:,} of {len(samples):,} pictures in {split_name} have a near-copy "
            "in the training split. `boxwood check` lists them."
        )

    pairs = list(zip(samples, (_renamed(each, fates) for each in found), strict=True))
    if all(isinstance(sample.id, int) for sample in samples):
        pairs.sort(key=lambda pair: pair[0].id or 0)  # pycocotools ranks equal scores by picture id
    return Trial(split_name, [sample for sample, _ in pairs], [each for _, each in pairs], leaking, learnt)


def predict_samples(detector: "Detector", samples: Sequence[Sample]) -> list[Detections]:
    """Every box that the detector gives, at any score."""
    found = []
    with progress_bar() as update:
        for each in ordered_map(lambda sample: detector.predict(sample.path, threshold=0), samples):
            found.append(each)
            update(f"predicting, {len(found)} of {len(samples)} pictures", len(found) / len(samples))
    return found


def _prints_if_cheap(samples: Sequence[Sample]) -> dict[Sample, Prints]:
    """A file of detections needs no pictures, so here an absent or damaged one is still scored."""
    if len(samples) > MOST_TO_COMPARE:
        say(f"Did not look for near-copies among {len(samples):,} pictures. `boxwood check` does.")
        return {}
    return dict(zip(samples, fingerprints([sample.path for sample in samples])[0], strict=True))


def _count_learnt(detector: "Detector", samples: Sequence[Sample]) -> int:
    from boxwood.inference.model_file import digest_of  # scoring a file needs no runtime

    return sum(digest_of(sample.path) in detector.learnt for sample in samples)


def _renamed(found: Detections, fates: Mapping[str, str | None]) -> Detections:
    if not fates:
        return found
    names = [fates.get(name, name) for name in found.classes]
    kept = np.array([name is not None for name in names], dtype=bool)
    return replace(found, classes=tuple(name or "" for name in names))[kept[found.labels]]


def _compare_classes(
    who: str,
    own: Sequence[str],
    fates: Mapping[str, str | None],
    dataset: Dataset,
    samples: Sequence[Sample],
) -> None:
    offered = [new for name in own if (new := fates.get(name, name)) is not None]
    present = np.unique(np.concatenate([sample.truth.labels for sample in samples]))
    wanted = [dataset.classes[label] for label in present]
    missing = [name for name in wanted if name not in offered]
    if missing == wanted:
        raise BoxwoodError(
            f"{who} shares no class with the objects of {dataset.root}: it has {some(own) or 'none'}, "
            f"and they are {some(wanted)}. Classes match by name; rename the data's with --classes old=new."
        )
    if missing:
        say(f"{who} has no class {some(missing)}. Each scores 0; --classes leaves them out or renames them.")
    if extra := [name for name in offered if name not in dataset.classes]:
        say(f"The data set has no class {some(extra)}. Detections of those are not scored.")
