"""What a data set holds and what is wrong with it."""

from collections import Counter

from boxwood.data.dataset import Dataset


def summary(dataset: Dataset) -> list[str]:
    """The few lines that training prints."""
    boxes = sum(len(sample.truth) for sample in dataset.samples)
    splits = ", ".join(f"{name} {len(split):,}" for name, split in dataset.splits.items())
    counts = f"{len(dataset.samples):,} pictures, {boxes:,} boxes, {len(dataset.classes)} classes"
    kinds = Counter(problem.kind for problem in dataset.problems)
    return [
        f"{counts} ({dataset.format}{'; ' + splits if splits else ''})",
        *(f"  {count:,} {kind.value}" for kind, count in kinds.items()),
    ]
