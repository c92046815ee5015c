"""Which pictures train, which validate and which are scored."""

import filecmp
import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from boxwood.data.dataset import Dataset, Sample
from boxwood.data.duplicates import Prints, alike_pairs, fingerprints, groups_of, without_backdrop
from boxwood.data.problems import Kind, Problem
from boxwood.data.roles import role_of
from boxwood.errors import BoxwoodError

MOST_HELD_OUT = 200
FEWEST_TO_SPARE = 20  # with fewer training pictures than this, none is held out


@dataclass(frozen=True)
class TrainingSplit:
    train: tuple[Sample, ...]
    validation: tuple[Sample, ...]
    held_out: bool  # `validation` was cut from the training pictures, so it may be learnt once it has served
    description: str
    leaks: tuple[Problem, ...] = ()  # one for each validation or test picture with a near-copy in training


def training_split(dataset: Dataset, train_split: str | None, seed: int) -> TrainingSplit:
    test = _with_role(dataset, "test")
    name, train = training_pictures(dataset, train_split)
    if not train:
        raise BoxwoodError(
            f"{dataset.root} has only test pictures, and training never sees those. "
            "Add a training split or, if that is no test split, rename its file or folder."
        )
    own_validation = _without(_with_role(dataset, "val"), test)
    validation = _without(own_validation, train)
    if 2 * len(validation) <= len(own_validation):  # it lies inside the training split
        validation = ()

    prints = fingerprints([sample.path for sample in train])
    twins = _twins(train, prints, (*validation, *test))
    # The very same file under another name is a test picture all the same.
    tested = set(test)
    copies = {
        twin for sample, twin in twins if sample in tested and filecmp.cmp(sample.path, twin.path, False)
    }
    if 0 < len(copies) < len(train):
        name += f" less {len(copies)} duplicates of test pictures"
        prints = prints[[sample not in copies for sample in train]]
        train, twins = _without(train, copies), [pair for pair in twins if pair[1] not in copies]
    leaks = _as_leaks(twins)

    if validation:
        names = " and ".join(split for split in dataset.splits if role_of(split) == "val")
        return TrainingSplit(train, validation, False, f"{name}, validated on {names}", leaks)
    held = _hold_out(train, prints, seed)
    if not held and (held := _hold_out(train, without_backdrop(prints), seed)):
        name += " of one scene"
    outcome = (
        f"{len(held)} held out for validation"
        if held
        else "too few distinct pictures to spare for validation"
    )
    return TrainingSplit(_without(train, held), held, bool(held), f"{name}, {outcome}", leaks)


def find_leaks(dataset: Dataset) -> tuple[Problem, ...]:
    """Validation and test pictures that are, or nearly are, among the default training pictures."""
    stated = _with_role(dataset, "train")
    train = tuple(dict.fromkeys((*stated, *training_pictures(dataset, None)[1])))
    scored = _with_role(dataset, "val", "test")
    if not scored or not (stated or _without(train, scored)):
        return ()
    both = set(train).intersection(scored)
    shared = [
        Problem(Kind.LEAK, s.path.as_posix(), "a training split lists it too; it serves only one")
        for s in both
    ]
    twins = _twins(train, fingerprints([sample.path for sample in train]), _without(scored, both))
    return (*shared, *_as_leaks(twins))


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


def _without(samples: Iterable[Sample], others: Iterable[Sample]) -> tuple[Sample, ...]:
    unwanted = set(others)
    return tuple(sample for sample in samples if sample not in unwanted)


def _with_role(dataset: Dataset, *roles: str) -> tuple[Sample, ...]:
    splits = (split for name, split in dataset.splits.items() if role_of(name) in roles)
    return tuple(dict.fromkeys(sample for split in splits for sample in split))


def _twins(train: Sequence[Sample], prints: Prints, scored: Sequence[Sample]) -> list[tuple[Sample, Sample]]:
    """Pairs of a scored picture and a training picture that nearly equals it."""
    pairs = alike_pairs(fingerprints([sample.path for sample in scored]), prints)
    return [(scored[first], train[second]) for first, second in pairs.tolist()]


def _as_leaks(twins: list[tuple[Sample, Sample]]) -> tuple[Problem, ...]:
    return tuple(
        Problem(Kind.LEAK, s.path.as_posix(), f"like {twin.path.as_posix()}")
        for s, twin in dict(twins).items()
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
