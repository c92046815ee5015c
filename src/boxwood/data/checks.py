"""What a data set holds and what is wrong with it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from boxwood.boxes import area
from boxwood.data.classes import boxes_by_class
from boxwood.data.dataset import Dataset, Sample
from boxwood.data.duplicates import Prints
from boxwood.data.problems import Kind, Problem, worst_first
from boxwood.data.splits import find_leaks, screened, training_pictures

SHOWN_OF_A_KIND = 25
KINDS_IN_SUMMARY = 6


@dataclass(frozen=True)
class Findings:
    """The result of `check`. Counts are of what is usable."""

    root: str
    format: str
    images: int
    background: int  # pictures with no object
    boxes: int
    classes: dict[str, int]  # boxes of each
    splits: dict[str, int]  # pictures in each
    boxes_by_split: dict[str, dict[str, int]]
    box_sizes: dict[str, list[float]]  # the root of a box's area in pixels: 5th percentile, median, 95th
    problems: tuple[Problem, ...]

    def to_dict(self) -> dict[str, Any]:
        problems = [
            {
                "kind": p.kind.name.lower(),
                "message": p.kind.value,
                "file": p.file,
                "line": p.line,
                "detail": p.detail,
            }
            for p in self.problems
        ]
        return {**vars(self), "problems": problems}

    def __str__(self) -> str:
        head = _counts(self.images, self.boxes, len(self.classes), self.format, self.splits)
        if self.background:
            head += f"\n{counted(self.background, 'picture')} with no objects, used as background"
        return "\n".join([head, "", *self._table(), "", *self._problem_lines()])

    def _table(self) -> list[str]:
        rows = [["class", "boxes", *self.splits, "size in pixels (5% / median / 95%)"]]
        for name, count in self.classes.items():
            counts = [count, *(split[name] for split in self.boxes_by_split.values())]
            sizes = " / ".join(f"{size:.0f}" for size in self.box_sizes.get(name, ()))
            rows.append([name, *(f"{count:,}" for count in counts), sizes])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, counts, widths[1:]), sizes]).rstrip()
            for name, *counts, sizes in rows
        ]

    def _problem_lines(self) -> list[str]:
        lines = []
        for kind, group in groupby(self.problems, key=lambda problem: problem.kind):
            problems = list(group)
            lines.append(_heading(kind, len(problems)))
            lines += [f"  {_relative(problem, self.root)}" for problem in problems[:SHOWN_OF_A_KIND]]
            if len(problems) > SHOWN_OF_A_KIND:
                lines.append(f"  and {len(problems) - SHOWN_OF_A_KIND:,} more; --json lists all")
        return lines or ["No problems found."]


def check_dataset(dataset: Dataset) -> Findings:
    return findings_of(*screened(dataset, dataset.samples))


def findings_of(dataset: Dataset, prints: Mapping[Sample, Prints]) -> Findings:
    classes = boxes_by_class(dataset.samples, dataset.classes)
    labels = np.concatenate([sample.truth.labels for sample in dataset.samples])
    sizes = np.sqrt(area(np.concatenate([sample.truth.boxes for sample in dataset.samples])))
    by_class = np.split(sizes[labels.argsort()], np.cumsum(list(classes.values()), dtype=int))
    return Findings(
        root=dataset.root.as_posix(),
        format=dataset.format,
        images=len(dataset.samples),
        background=sum(not len(sample.truth) for sample in dataset.samples),
        boxes=len(labels),
        classes=classes,
        splits={name: len(split) for name, split in dataset.splits.items()},
        boxes_by_split={
            name: boxes_by_class(split, dataset.classes) for name, split in dataset.splits.items()
        },
        box_sizes={
            name: np.percentile(own, [5, 50, 95]).round(1).tolist()
            for name, own in zip(classes, by_class, strict=False)
            if len(own)
        },
        problems=worst_first([*dataset.problems, *_untrained(dataset), *find_leaks(dataset, prints)]),
    )


def summary(dataset: Dataset) -> list[str]:
    """The few lines that training prints. Leaks are not among them: they go next to the score."""
    boxes = sum(len(sample.truth) for sample in dataset.samples)
    splits = {name: len(split) for name, split in dataset.splits.items()}
    lines = [_counts(len(dataset.samples), boxes, len(dataset.classes), dataset.format, splits)]
    problems = worst_first([*dataset.problems, *_untrained(dataset)])
    counts = Counter(problem.kind for problem in problems)
    first = {problem.kind: problem for problem in reversed(problems)}
    for kind, count in list(counts.items())[:KINDS_IN_SUMMARY]:
        example = _relative(first[kind], dataset.root.as_posix())
        lines.append(f"  {_heading(kind, count)}: {example}{', ...' if count > 1 else ''}")
    if rest := sum(list(counts.values())[KINDS_IN_SUMMARY:]):
        lines.append(f"  {counted(rest, 'smaller problem')} besides")
    return [*lines, "  `boxwood check` lists them all."] if len(problems) > 1 else lines


def _untrained(dataset: Dataset) -> list[Problem]:
    _, train = training_pictures(dataset, None)
    counts = boxes_by_class(train, dataset.classes) if train else {}
    return [
        Problem(Kind.UNTRAINED_CLASS, dataset.root.as_posix(), name) for name in counts if not counts[name]
    ]


def _counts(images: int, boxes: int, classes: int, format: str, splits: dict[str, int]) -> str:
    parts = ", ".join(f"{name} {count:,}" for name, count in splits.items())
    counts = counted(images, "picture"), counted(boxes, "box", "es"), counted(classes, "class", "es")
    return f"{', '.join(counts)} ({format}{'; ' if parts else ''}{parts})"


def counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def _heading(kind: Kind, count: int) -> str:
    return f"{kind.value[0].upper()}{kind.value[1:]} ({count:,})"


def _relative(problem: Problem, root: str) -> str:
    if problem.file == root and problem.detail:
        return problem.detail
    return str(
        replace(
            problem, file=problem.file.removeprefix(root + "/"), detail=problem.detail.replace(root + "/", "")
        )
    )
