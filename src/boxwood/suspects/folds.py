"""Dividing pictures so that each can be judged by a head that has seen neither it nor a near-copy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from boxwood.data.dataset import Dataset, Sample
from boxwood.data.duplicates import Prints, groups_of, without_backdrop
from boxwood.errors import BoxwoodError

FOLDS = 3
FEWEST_TO_LEARN = 10  # pictures with boxes


@dataclass(frozen=True)
class Fold:
    judged: frozenset[Sample]
    learnt: frozenset[Sample]


def make_folds(dataset: Dataset, prints: Mapping[Sample, Prints]) -> list[Fold]:
    """Pictures that leave too few others to learn from are in no fold's `judged`."""
    samples = dataset.samples
    paths, table = [sample.path for sample in samples], np.array([prints[sample] for sample in samples])
    groups = groups_of(paths, table)
    if 2 * max(map(len, groups)) > len(samples):  # perhaps a fixed camera's
        groups = groups_of(paths, without_backdrop(table))
    parts = _dealt([[samples[index] for index in group] for group in groups], len(dataset.classes))
    folds = [Fold(part, frozenset(samples) - part) for part in parts if part]
    folds = [fold for fold in folds if sum(bool(sample.truth) for sample in fold.learnt) >= FEWEST_TO_LEARN]
    if not folds:
        raise BoxwoodError(
            f"{dataset.root} has too few distinct pictures with boxes for some to judge the others. "
            f"Label at least {2 * FEWEST_TO_LEARN} that are not near-copies, or leave out --suspects."
        )
    return folds


def _dealt(groups: Sequence[Sequence[Sample]], class_count: int) -> list[frozenset[Sample]]:
    """Each group goes to the part that has least of what it holds, so that rare classes are spread too."""
    holdings = np.zeros((len(groups), class_count + 1), dtype=np.float32)  # boxes of each class, and pictures
    for row, group in zip(holdings, groups, strict=True):
        labels = np.concatenate([sample.truth.labels for sample in group])
        row[:] = np.append(np.bincount(labels, minlength=class_count), len(group))
    holdings /= holdings.sum(axis=0).clip(min=1)
    loads = np.zeros((FOLDS, class_count + 1))
    parts: list[list[Sample]] = [[] for _ in range(FOLDS)]
    for index in np.argsort(-holdings.max(axis=1), kind="stable"):
        part = (loads @ holdings[index]).argmin()
        loads[part] += holdings[index]
        parts[part] += groups[index]
    return [frozenset(part) for part in parts]
