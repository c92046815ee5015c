"""From a folder as someone left it to a checked data set."""

import os
from collections import defaultdict
from pathlib import Path

import numpy as np

from boxwood.data.classes import ClassChoice, choose_classes
from boxwood.data.dataset import Dataset, Sample
from boxwood.data.folder import Folder, key_of, parent_of, read_text
from boxwood.data.formats import READERS
from boxwood.data.labels import Labels
from boxwood.data.problems import Kind, worst_first
from boxwood.data.repairs import place_boxes
from boxwood.data.roles import split_in
from boxwood.detections import Detections
from boxwood.errors import BoxwoodError
from boxwood.images import Header, read_header


def read_dataset(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    classes: ClassChoice | None = None,
    need_images: bool = True,
) -> Dataset:
    """Read a labelled folder or an annotation file. Without `need_images`, the labels alone suffice."""
    path = Path(path)
    if not path.exists():
        raise BoxwoodError(f"{path} does not exist. Give a labelled folder or an annotation file.")
    folder, labels = Folder(path), Labels()
    for labels.format in [format] if format else READERS:
        READERS[labels.format](folder, labels)
    pictures, headers = [], []
    for entry in labels.entries:
        found = next(
            (hit[0] for name in entry.names if (hit := folder.pictures_named(name, entry.file))), None
        )
        pictures.append(found or f"{folder.root}/{entry.names[0]}")
        header = read_header(found) if found else None if need_images else Header(*map(int, entry.size))
        headers.append(header)
        if header is None:
            labels.note(Kind.MISSING_PICTURE, entry)
    if not any(headers):
        raise BoxwoodError(f"{path} holds no labelled pictures. Give a VOC, COCO, YOLO or CSV data set.")
    boxes = place_boxes(labels, headers)
    main = labels.entries[0].format
    declared = labels.declared.get(main, {})
    names = (*declared, *sorted(labels.classes.keys() - declared.keys()))
    numbers = np.array([names.index(name) for name in labels.classes], dtype=np.int64)
    starts = np.searchsorted(boxes["entry"], np.arange(len(headers) + 1))
    samples, splits = {}, defaultdict(dict)
    for entry, picture, header in zip(labels.entries, pictures, headers, strict=True):
        if header and not entry.broken:
            rows = boxes[starts[entry.index] : starts[entry.index + 1]]
            flags = [rows[flag] > 0 if rows[flag].any() else None for flag in ("difficult", "crowd")]
            areas = None if np.isnan(rows["area"]).all() else rows["area"].copy()
            truth = Detections(
                rows["xyxy"].copy(), numbers[rows["label"].astype(int)], names, None, *flags, areas
            )
            sample = samples.setdefault(picture, Sample(Path(picture), *header[:2], truth, entry.id))
            if split := entry.split or folder.split_of(parent_of(picture)):
                splits[split][sample] = None
    by_stem = {key_of(sample.path.name): sample for sample in samples.values()}
    for file in folder.files(".txt"):
        if "/ImageSets/Main/" in file and split_in(Path(file).stem) == Path(file).stem:
            splits[Path(file).stem] = [
                by_stem[key] for key in map(key_of, read_text(file).split()) if key in by_stem
            ]
    dataset = Dataset(
        Path(folder.root),
        main,
        names,
        tuple(samples.values()),
        {name: tuple(split) for name, split in splits.items()},
        {name: id for name, id in declared.items() if id is not None},
        worst_first(labels.problems),
    )
    return dataset if classes is None else choose_classes(dataset, classes)
