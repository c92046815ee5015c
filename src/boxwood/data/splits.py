"""Which pictures train, which validate and which are scored."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from boxwood.data.dataset import Dataset, Sample
from boxwood.data.duplicates import (
    WAVES,
    Prints,
    Watch,
    alike_pairs,
    exact_copies,
    fingerprints,
    groups_of,
    without_backdrop,
)
from boxwood.data.problems import Kind, Problem, worst_first
from boxwood.data.roles import role_of
from boxwood.errors import BoxwoodError
from boxwood.progress import say

Item = TypeVar("Item")

MOST_HELD_OUT = 200
FEWEST_TO_SPARE = 20  # with fewer training pictures than this, none is held out


@dataclass(frozen=True)
class TrainingSplit:
    train: tuple[Sample, ...]
    validation: tuple[Sample, ...]
    held_out: bool  # `validation` was cut from the training pictures, so it may be learnt once it has served
    description: str
    leaks: tuple[Problem, ...] = ()  # one for each validation or test picture with a near-copy in training


def training_split(
    dataset: Dataset, train_split: str | None, seed: int, watch: Watch | None = None
) -> TrainingSplit:
    known = set(dataset.problems)
    wanted = (*training_pictures(dataset, train_split)[1], *_with_role(dataset, "val", "test"))
    dataset, prints = screened(dataset, wanted, watch)
    for problem in _without(dataset.problems, known):
        say(f"Left out {problem}")

    test = _with_role(dataset, "test")
    name, train = training_pictures(dataset, train_split)
    # The very same file under another name is the same picture.
    if copies := _copies(train, test):
        name += f" less {len(copies)} duplicates of test pictures"
        train = _without(train, copies)
    if not train:
        raise BoxwoodError(
            f"{dataset.root} has only test pictures{' and duplicates of them' if copies else ''}, "
            "and training never sees those. "
            "Add a training split or, if that is no test split, rename its file or folder."
        )
    own_validation = _without(_with_role(dataset, "val"), test)
    validation = _without(own_validation, train)
    validation = _without(validation, _copies(validation, train))
    if 2 * len(validation) <= len(own_validation):  # it lies inside the training split
        validation = ()
    leaks = _near_copies((*validation, *test), train, prints)

    names = " and ".join(split for split in dataset.splits if role_of(split) == "val")
    if validation:
        if repeats := len(own_validation) - len(validation):
            names += f" less {repeats} repeats of training pictures"
        return TrainingSplit(train, validation, False, f"{name}, validated on {names}", leaks)
    table = _stacked(train, prints)
    held = _hold_out(train, table, seed)
    if not held and (held := _hold_out(train, without_backdrop(table), seed)):
        name += " of one scene"
    outcome = (
        f"{len(held)} held out for validation"
        if held
        else "too few distinct pictures to spare for validation"
    )
    if own_validation and train_split is None and name != "all pictures":
        outcome += f" ({names} repeats training pictures)"
    return TrainingSplit(_without(train, held), held, bool(held), f"{name}, {outcome}", leaks)


def screened(
    dataset: Dataset, samples: Iterable[Sample], watch: Watch | None = None
) -> tuple[Dataset, dict[Sample, Prints]]:
    """Decode some pictures: the data set less those that turn out damaged, and each one's fingerprint."""
    samples = tuple(dict.fromkeys(samples))
    prints, faults = fingerprints([sample.path for sample in samples], watch)
    damaged = {sample for sample in samples if sample.path in faults}
    problems = worst_first(Problem(Kind.BROKEN_PICTURE, p.as_posix(), fault) for p, fault in faults.items())
    if damaged and len(damaged) == len(samples):
        raise BoxwoodError(f"{dataset.root} has labels, but no usable picture. {problems[0]}")
    sound = replace(
        dataset,
        samples=_without(dataset.samples, damaged),
        splits={name: _without(split, damaged) for name, split in dataset.splits.items()},
        problems=worst_first([*dataset.problems, *problems]),
    )
    return sound, dict(zip(samples, prints, strict=True))


def find_leaks(dataset: Dataset, prints: Mapping[Sample, Prints]) -> tuple[Problem, ...]:
    """Validation and test pictures among `prints` that are, or nearly are, default training pictures."""
    stated, train = _with_role(dataset, "train"), claimed_for_training(dataset)
    scored = [sample for sample in _with_role(dataset, "val", "test") if sample in prints]
    if not scored or not (stated or _without(train, scored)):
        return ()
    both = set(train).intersection(scored)
    shared = [
        Problem(Kind.LEAK, s.path.as_posix(), "a training split lists it too; it serves only one")
        for s in both
    ]
    return (*shared, *_near_copies(_without(scored, both), train, prints))


def claimed_for_training(dataset: Dataset) -> tuple[Sample, ...]:
    """The default training pictures, and the test pictures that a training split lists as well."""
    return tuple(dict.fromkeys((*_with_role(dataset, "train"), *training_pictures(dataset, None)[1])))


def evaluation_split(dataset: Dataset, name: str | None) -> tuple[str, tuple[Sample, ...]]:
    """The named split; by default the test split, else the validation split, else everything."""
    if name is None:
        by_role = {role_of(split): split for split in sorted(dataset.splits, key=len, reverse=True)}
        name = by_role.get("test") or by_role.get("val") or "all"
    if name.lower() == "all" and name not in dataset.splits:
        return "all", dataset.samples
    same_role = [split for split in dataset.splits if role_of(split) == role_of(name) is not None]
    matches = [split for split in dataset.splits if split.lower() == name.lower()] or same_role
    if len(matches) != 1:
        choices = ", ".join([*dataset.splits, "all"])
        raise BoxwoodError(f"{dataset.root} has no split {name!r}. Choose from: {choices}.")
    return matches[0], dataset.splits[matches[0]]


def training_pictures(dataset: Dataset, name: str | None) -> tuple[str, tuple[Sample, ...]]:
    """The named split or, by default, all that no other split claims. Never a test picture."""
    test = _with_role(dataset, "test")
    if name is not None:
        name, chosen = evaluation_split(dataset, name)
        if role_of(name) == "test":
            raise BoxwoodError(f"{name} is a test split, which training never sees. Name another split.")
        return name, _without(chosen, test)
    validation = _with_role(dataset, "val")
    if train := {*_with_role(dataset, "train"), *_without(_with_role(dataset, "trainval"), validation)}:
        listed = {sample for split in dataset.splits.values() for sample in split}
        chosen = tuple(sample for sample in dataset.samples if sample in train or sample not in listed)
        name = min((split for split in dataset.splits if role_of(split) in ("train", "trainval")), key=len)
        return name + (" and unlisted pictures" if len(chosen) > len(train) else ""), _without(chosen, test)
    if rest := _without(dataset.samples, (*validation, *test)):
        return "unlisted pictures" if validation or test else "all pictures", rest
    return "all pictures", _without(dataset.samples, test)


def _without(items: Iterable[Item], others: Iterable[Item]) -> tuple[Item, ...]:
    unwanted = set(others)
    return tuple(item for item in items if item not in unwanted)


def _with_role(dataset: Dataset, *roles: str) -> tuple[Sample, ...]:
    splits = (split for name, split in dataset.splits.items() if role_of(name) in roles)
    return tuple(dict.fromkeys(sample for split in splits for sample in split))


def _copies(samples: Sequence[Sample], others: Sequence[Sample]) -> list[Sample]:
    paths = exact_copies((s.path for s in samples), (s.path for s in others)) if others else set()
    return [sample for sample in samples if sample.path in paths]


def _stacked(samples: Sequence[Sample], prints: Mapping[Sample, Prints]) -> Prints:
    return np.array([prints[sample] for sample in samples], dtype=np.float32).reshape(-1, WAVES, WAVES)


def _near_copies(
    scored: Sequence[Sample], train: Sequence[Sample], prints: Mapping[Sample, Prints]
) -> tuple[Problem, ...]:
    """A leak for each scored picture that a training picture nearly equals."""
    twins = dict(alike_pairs(_stacked(scored, prints), _stacked(train, prints)).tolist())
    return tuple(
        Problem(Kind.LEAK, scored[at].path.as_posix(), f"like {train[twin].path.as_posix()}")
        for at, twin in twins.items()
    )


def _hold_out(samples: tuple[Sample, ...], prints: Prints, seed: int) -> tuple[Sample, ...]:
    """About a tenth, in whole groups of near-duplicates, leaving every class to train on.

    Groups are drawn in the order of their names' hashes, which new pictures hardly disturb.
    """
    if len(samples) < FEWEST_TO_SPARE:
        return ()
    draws = [hashlib.sha256(os.fsencode(f"{seed} {sample.path.name}")).digest() for sample in samples]
    groups = groups_of([sample.path for sample in samples], prints)
    groups.sort(key=lambda group: draws[min(group, key=lambda index: samples[index].path.name)])
    wanted = min(len(samples) // 10, MOST_HELD_OUT)
    classes = [set(sample.truth.labels.tolist()) for sample in samples]
    left = Counter(label for labels in classes for label in labels)  # training pictures of each class
    held: set[int] = set()
    # Only where small groups give too little may a large one, such as a whole video, overshoot.
    for enough, most in ((wanted, wanted * 5 // 4), (wanted / 2, min(len(samples) // 2, MOST_HELD_OUT))):
        for group in groups:
            if len(held) < enough and len(held) + len(group) <= most and group[0] not in held:
                taken = Counter(label for index in group for label in classes[index])
                if all(count < left[label] for label, count in taken.items()):
                    held.update(group)
                    left -= taken
    return tuple(samples[index] for index in sorted(held))
