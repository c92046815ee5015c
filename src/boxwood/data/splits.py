"""Which pictures train, which validate and which are scored."""

import hashlib
from dataclasses import dataclass

from boxwood.data.dataset import Dataset, Sample
from boxwood.data.problems import Problem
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
    test = set(_with_role(dataset, "test"))
    own_validation = [sample for sample in _with_role(dataset, "val") if sample not in test]
    name, chosen = _training_pictures(dataset, train_split)
    train = tuple(sample for sample in chosen if sample not in test)
    if not train:
        raise BoxwoodError(
            f"{dataset.root} has only test pictures in {name}, and training never sees those. "
            "Give a data set or a --train-split with training pictures."
        )
    training = set(train)
    validation = tuple(sample for sample in own_validation if sample not in training)
    if 2 * len(validation) > len(own_validation):
        names = " and ".join(split for split in dataset.splits if role_of(split) == "val")
        return TrainingSplit(train, validation, False, f"{name}, validated on {names}")
    held = _hold_out(train, seed)
    return TrainingSplit(
        tuple(sample for sample in train if sample not in held),
        tuple(sample for sample in train if sample in held),
        bool(held),
        f"{name}, " + (f"{len(held)} held out for validation" if held else "too few to spare for validation"),
    )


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


def _with_role(dataset: Dataset, *roles: str) -> list[Sample]:
    splits = (split for name, split in dataset.splits.items() if role_of(name) in roles)
    return list(dict.fromkeys(sample for split in splits for sample in split))


def _training_pictures(dataset: Dataset, name: str | None) -> tuple[str, tuple[Sample, ...]]:
    if name is not None:
        name, chosen = evaluation_split(dataset, name)
        if role_of(name) == "test":
            raise BoxwoodError(f"{name} is a test split, which training never sees. Name another split.")
        return name, chosen
    train = set(_with_role(dataset, "train"))
    train |= set(_with_role(dataset, "trainval")) - set(_with_role(dataset, "val"))
    if train:
        listed = {sample for split in dataset.splits.values() for sample in split}
        chosen = tuple(sample for sample in dataset.samples if sample in train or sample not in listed)
        name = min((split for split in dataset.splits if role_of(split) in ("train", "trainval")), key=len)
        return name + (" and unlisted pictures" if len(chosen) > len(train) else ""), chosen
    reserved = set(_with_role(dataset, "val", "test"))
    rest = tuple(sample for sample in dataset.samples if sample not in reserved)
    return ("all other pictures" if rest and reserved else "all pictures"), rest or dataset.samples


def _hold_out(samples: tuple[Sample, ...], seed: int) -> set[Sample]:
    if len(samples) < FEWEST_TO_SPARE:
        return set()
    ranked = sorted(samples, key=lambda sample: hashlib.sha1(f"{seed} {sample.path.name}".encode()).digest())
    return set(ranked[: min(len(samples) // 10, MOST_HELD_OUT)])
