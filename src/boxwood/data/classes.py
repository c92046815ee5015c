"""Class names: their order, and keeping, renaming or merging them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from boxwood.data.dataset import Dataset, Sample
from boxwood.errors import BoxwoodError

ClassChoice = str | Sequence[str] | Mapping[str, str]


def choose_classes(dataset: Dataset, choice: ClassChoice) -> Dataset:
    """Keep the named classes, under their new names. Pictures left without a box become background."""
    renames = _renames(choice)
    if not renames or not all(renames.values()):
        raise BoxwoodError("--classes has an empty name. Write it as cat,dog or cat=pet,dog=pet.")
    if unknown := [name for name in renames if name not in dataset.classes]:
        raise BoxwoodError(
            f"{dataset.root} has no class {unknown[0]!r}. Choose from: {', '.join(dataset.classes)}."
        )
    classes = tuple(dict.fromkeys(renames.values()))
    numbers = np.array([classes.index(renames[old]) if old in renames else -1 for old in dataset.classes])

    def chosen(sample: Sample) -> Sample:
        labels = numbers[sample.truth.labels]
        return replace(sample, truth=replace(sample.truth, labels=labels, classes=classes)[labels >= 0])

    samples = {sample: chosen(sample) for sample in dataset.samples}
    ids = dataset.category_ids
    return replace(
        dataset,
        classes=classes,
        samples=tuple(samples.values()),
        splits={name: tuple(samples[sample] for sample in split) for name, split in dataset.splits.items()},
        category_ids={new: ids[old] for old, new in reversed(renames.items()) if old in ids},
    )


def _renames(choice: ClassChoice) -> dict[str, str]:
    if isinstance(choice, Mapping):
        return dict(choice)
    if not isinstance(choice, str):
        return {name: name for name in choice}
    pairs = (item.split("=", 1) for item in choice.split(",") if item.strip())
    return {pair[0].strip(): pair[-1].strip() for pair in pairs}
