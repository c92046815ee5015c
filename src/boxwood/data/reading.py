"""From a folder as someone left it to a checked data set."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from boxwood.boxes import area
from boxwood.data.classes import ClassChoice, choose_classes, similar_names
from boxwood.data.dataset import Dataset, Sample
from boxwood.data.folder import Folder
from boxwood.data.formats import FORMATS
from boxwood.data.labels import Boxes, Entry, Labels
from boxwood.data.pairing import choose_entries, find_pictures, join_repeats, read_headers
from boxwood.data.problems import Kind, Problem, worst_first
from boxwood.data.repairs import place_boxes
from boxwood.data.roles import role_of
from boxwood.data.stated_splits import splits_by_picture
from boxwood.detections import Detections
from boxwood.errors import BoxwoodError
from boxwood.garbage import collector_paused
from boxwood.images import suffix_of

_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")


@collector_paused()
def read_dataset(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    classes: ClassChoice | None = None,
    need_images: bool | None = True,
) -> Dataset:
    """Read a labelled folder or an annotation file.

    With `need_images=False` the labels alone suffice; with None, only where no picture is found at all.
    """
    path = Path(path)
    if not os.path.exists(path):
        raise BoxwoodError(f"{path} does not exist. Give a labelled folder or an annotation file.")
    if path.is_file() and suffix_of(path.name) in _ARCHIVES:
        raise BoxwoodError(f"{path} is an archive. Unpack it and give its folder.")
    folder = Folder(path)
    labels = _read_labels(folder, format)
    if need_images is None:
        need_images = any(entry.picture for entry in labels.entries)
        if labels.entries and not need_images:
            labels.note(Kind.NO_PICTURES, folder.root)
    read_headers(folder, labels, need_images)
    join_repeats(folder, labels)
    boxes = place_boxes(labels)
    starts = np.searchsorted(boxes["entry"], np.arange(len(labels.entries) + 1)).tolist()
    chosen = choose_entries(folder, labels, boxes, lambda e: boxes[starts[e.index] : starts[e.index + 1]])
    if not chosen:
        raise BoxwoodError(_why_nothing(path, folder, labels, format))
    dataset = _assemble(folder, labels, chosen, boxes, starts)
    if classes is not None:
        dataset = choose_classes(dataset, classes)
    return replace(
        dataset, problems=worst_first([*_problems(labels), *dataset.problems, *similar_names(dataset)])
    )


def _read_labels(folder: Folder, format: str | None) -> Labels:
    """Every format is read even where one is chosen: another copy may know which pictures are for testing."""
    format = format and "".join(filter(str.isalpha, format.lower()))
    if format and format not in FORMATS:
        raise BoxwoodError(f"There is no format {format!r}. Choose from: {', '.join(FORMATS)}.")
    labels = Labels()
    for name, reader in FORMATS.items():
        labels.format, before = name, len(labels.notes)
        try:
            reader.read(folder, labels)
        except BoxwoodError:
            if format in (None, name):
                raise
        if format not in (None, name):
            del labels.notes[before:]
    for run in folder.runs:
        labels.note(Kind.IGNORED_FILE, run, "a trainer's output")
    find_pictures(folder, labels)
    for entry in labels.entries:
        entry.spare = format not in (None, entry.format)
    _set_predictions_aside(labels)
    if folder.only is None or suffix_of(folder.only) in (".yaml", ".yml", ".data"):
        mentioned = {entry.picture for entry in labels.entries if not entry.spare}
        for picture in folder.pictures():
            if picture not in mentioned:
                labels.note(Kind.UNLABELLED, picture)
    return labels


def _set_predictions_aside(labels: Labels) -> None:
    """Boxes with scores are a model's, and yield to any other labels of the same pictures."""
    if labels.predicted:
        truth = {
            e.picture or e.names[0] for e in labels.entries if not e.spare and e.file not in labels.predicted
        }
        files = {
            e.file
            for e in labels.entries
            if e.file in labels.predicted and (e.picture or e.names[0]) in truth
        }
        for entry in labels.entries:
            if entry.file in files:
                entry.spare, entry.splits = True, ()
        for file in files:
            labels.note(Kind.IGNORED_FILE, file, "its boxes have scores, so they are detections")


def _assemble(
    folder: Folder, labels: Labels, chosen: list[Entry], boxes: Boxes, starts: list[int]
) -> Dataset:
    formats = [entry.format for entry in chosen]
    format = max(dict.fromkeys(formats), key=formats.count)
    kept = np.isin(boxes["entry"], [entry.index for entry in chosen])
    used = set(np.unique(boxes["label"][kept]).tolist())
    declared = labels.declared.get(format, {})
    classes = (
        *declared,
        *sorted(n for n, label in labels.classes.items() if label in used and n not in declared),
    )
    samples = _samples(chosen, boxes, starts, list(labels.classes), classes)

    splits_of = splits_by_picture(folder, labels, chosen)
    splits = defaultdict(list)
    for entry, sample in zip(chosen, samples, strict=True):
        for name in splits_of.get(entry.picture, ()):
            splits[name].append(sample)
    order: dict[str | None, int] = {"train": 0, "trainval": 1, "val": 2, "test": 3}
    ids = labels.category_ids if format == "coco" else {}
    return Dataset(
        root=Path(folder.root),
        format=format,
        classes=classes,
        samples=samples,
        splits={
            n: tuple(splits[n]) for n in sorted(splits, key=lambda name: (order.get(role_of(name), 4), name))
        },
        # Results are mostly for the test split, so its ids have the last word.
        category_ids=_merged_ids(
            [ids[split] for split in sorted(ids, key=lambda s: -order.get(role_of(s), -1))]
        ),
        split_category_ids={split: own for split, own in ids.items() if split},
    )


def _samples(
    chosen: list[Entry], boxes: Boxes, starts: list[int], names: list[str], classes: tuple[str, ...]
) -> tuple[Sample, ...]:
    """Each sample's arrays are slices of columns that are built once."""
    numbers = {name: number for number, name in enumerate(classes)}
    corners = np.ascontiguousarray(boxes["xyxy"])
    labels = np.array([numbers.get(name, -1) for name in names], dtype=np.int64)[
        boxes["label"].astype(np.intp)
    ]
    difficult, crowd, has_area = boxes["difficult"] > 0, boxes["crowd"] > 0, boxes["area"] > 0
    areas = np.where(has_area & np.isfinite(boxes["area"]), boxes["area"], area(corners))
    any_difficult, any_crowd, any_area = (
        set(boxes["entry"][rows].tolist()) for rows in (difficult, crowd, has_area)
    )
    samples = []
    for entry in chosen:
        index, rows = entry.index, slice(starts[entry.index], starts[entry.index + 1])
        truth = Detections(
            corners[rows],
            labels[rows],
            classes,
            difficult=difficult[rows] if index in any_difficult else None,
            crowd=crowd[rows] if index in any_crowd else None,
            areas=areas[rows] if index in any_area else None,
        )
        assert entry.header is not None
        width, height, _ = entry.header
        if not width:  # there is neither a picture nor a declared size
            width, height = np.ceil(truth.boxes[:, 2:].max(axis=0, initial=1)).astype(int).tolist()
        samples.append(Sample(Path(entry.picture), width, height, truth, entry.id, entry.header.width > 0))
    return tuple(samples)


def _merged_ids(mappings: list[dict[str, int | str]]) -> dict[str, int | str]:
    merged: dict[str, int | str] = {}
    for mapping in mappings:
        taken = set(merged.values())
        merged |= {name: id for name, id in mapping.items() if name not in merged and id not in taken}
    return merged


def _problems(labels: Labels) -> list[Problem]:
    """What is wrong with a spare copy does no harm, nor do repairs to a picture that is left out."""
    fatal = (Kind.BROKEN_LABELS, Kind.MISSING_PICTURE, Kind.UNCERTAIN_SIZE)
    problems = []
    for entry, problem in labels.notes:
        if entry is None or not entry.spare:
            if entry is None or not entry.broken or problem.kind in fatal:
                problems.append(problem)
        elif problem.kind is Kind.BROKEN_LABELS:
            problems.append(replace(problem, kind=Kind.IGNORED_FILE))
    return problems


def _why_nothing(path: Path, folder: Folder, labels: Labels, format: str | None) -> str:
    worst = next(
        (p for p in worst_first(_problems(labels)) if p.kind not in (Kind.UNLABELLED, Kind.NO_PICTURES)), None
    )
    if any(not entry.spare for entry in labels.entries):
        cures = {
            Kind.MISSING_PICTURE: " Give the folder that holds both labels and pictures.",
            Kind.BROKEN_LABELS: " Mend it or export it again.",
        }
        cure = cures.get(worst.kind, "") if worst else ""  # the other kinds state their own
        return f"{path} has labels, but no usable picture. {str(worst).rstrip('.')}.{cure}"
    if others := dict.fromkeys(entry.format for entry in labels.entries):
        return f"{path} holds no {format} labels. Choose --format from: {', '.join(others)}."
    if archives := folder.label_files(*_ARCHIVES):
        return f"{path} holds no labels, but {archives[0]} may. Unpack it and give its folder."
    if workbooks := folder.label_files(".xlsx", ".xls", ".ods", ".numbers"):
        return f"{path} holds no labels, but {workbooks[0]} may. Save its sheet as CSV UTF-8."
    unknown = folder.label_files(".json", ".xml", ".csv", ".txt")
    hint = (
        f" ({worst})" if worst else f" ({unknown[0]} is empty or in none of the formats)" if unknown else ""
    )
    return (
        f"{path} holds no labels{hint}. Give a folder or file in one of these formats: {', '.join(FORMATS)}."
    )
