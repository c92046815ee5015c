"""Class names: keeping, renaming or merging them, and finding slips among them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from unicodedata import normalize

import numpy as np

from boxwood.data.dataset import Dataset, Sample
from boxwood.data.problems import Kind, Problem, worst_first
from boxwood.errors import BoxwoodError

ClassChoice = str | Sequence[str] | Mapping[str, str]


def choose_classes(dataset: Dataset, choice: ClassChoice) -> Dataset:
    """Keep the named classes, under their new names. Pictures left without a box become background."""
    renames = new_names(choice)
    if not renames or not all(renames.values()):
        raise BoxwoodError("--classes has an empty name. Write it as cat,dog or cat=pet,dog=pet.")
    if unknown := [name for name in renames if name not in dataset.classes]:
        raise BoxwoodError(
            f"{dataset.root} has no class {unknown[0]!r}. Choose from: {', '.join(dataset.classes)}."
        )
    classes = tuple(dict.fromkeys(renames.values()))
    numbers = np.array(
        [classes.index(renames[old]) if old in renames else -1 for old in dataset.classes], dtype=np.int64
    )

    problems = list(dataset.problems)

    def chosen(sample: Sample) -> Sample:
        labels = numbers[sample.truth.labels]
        truth = replace(sample.truth, labels=labels, classes=classes)[labels >= 0]
        if len(classes) < len(renames):  # one object may have been labelled once under each merged name
            rows = list(zip(truth.labels.tolist(), map(tuple, truth.boxes.tolist()), strict=True))
            first = {row: at for at, row in reversed(list(enumerate(rows)))}
            problems.extend(
                Problem(Kind.REPEATED, sample.path.as_posix(), f"{classes[label]} {list(box)}")
                for at, (label, box) in enumerate(rows)
                if first[label, box] != at
            )
            truth = truth[np.array(sorted(first.values()), dtype=np.intp)]
        return replace(sample, truth=truth)

    samples = {sample: chosen(sample) for sample in dataset.samples}

    def renamed(ids: Mapping[str, int | str]) -> dict[str, int | str]:
        return {new: ids[old] for old, new in reversed(renames.items()) if old in ids}

    return replace(
        dataset,
        classes=classes,
        samples=tuple(samples.values()),
        splits={name: tuple(samples[sample] for sample in split) for name, split in dataset.splits.items()},
        problems=worst_first(problems),
        category_ids=renamed(dataset.category_ids),
        split_category_ids={split: renamed(ids) for split, ids in dataset.split_category_ids.items()},
    )


def boxes_by_class(samples: Sequence[Sample], classes: Sequence[str]) -> dict[str, int]:
    labels = np.concatenate([np.zeros(0, dtype=np.int64), *(sample.truth.labels for sample in samples)])
    return dict(zip(classes, np.bincount(labels, minlength=len(classes)).tolist(), strict=True))


def similar_names(dataset: Dataset) -> list[Problem]:
    """Names that differ in case, punctuation or a plural, and rare ones a slip away from a common one."""
    counts = boxes_by_class(dataset.samples, dataset.classes)
    problems = []
    seen: dict[str, tuple[str, str]] = {}
    for name in sorted(dataset.classes, key=lambda name: -counts[name]):
        plain = re.sub(r"(?<=[^\W\d])[-_. ]+|(?<=\w{3})s$", "", normalize("NFKC", name).casefold())
        # Two words one slip apart become equal when a letter is taken from one or both.
        slips = (
            {plain[:at] + plain[at + 1 :] for at in range(len(plain))}
            if 5 < len(plain) < 40 and plain.isalpha()
            else set()
        )
        for other, other_plain in {seen[key] for key in {plain, *slips} if key in seen}:
            if plain == other_plain or 0 < 10 * counts[name] <= counts[other]:
                detail = f"{other!r} ({counts[other]:,}) and {name!r} ({counts[name]:,})"
                problems.append(Problem(Kind.SIMILAR_NAMES, dataset.root.as_posix(), detail))
        for key in {plain, *slips}:
            seen.setdefault(key, (name, plain))
    return problems


def new_names(choice: ClassChoice) -> dict[str, str]:
    """Each kept class's new name, by its old one."""
    if isinstance(choice, Mapping):
        return dict(choice)
    if not isinstance(choice, str):
        return {name: name for name in choice}
    pairs = (item.split("=", 1) for item in choice.split(",") if item.strip())
    return {pair[0].strip(): pair[-1].strip() for pair in pairs}
