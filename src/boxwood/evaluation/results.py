"""Reading detections from a COCO results list or a whole COCO file, onto a data set's pictures."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np

from boxwood.boxes import from_xywh
from boxwood.data.dataset import Dataset, Sample
from boxwood.data.folder import Index, key_of, read_bytes
from boxwood.detections import Detections
from boxwood.errors import BoxwoodError
from boxwood.progress import say

Id = int | str


class Result(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    score: float


class Picture(msgspec.Struct, gc=False):
    id: Id
    file_name: str


class Category(msgspec.Struct):
    id: Id
    name: str | int


class WholeFile(msgspec.Struct):
    images: list[Picture]
    annotations: list[Result]
    categories: list[Category]


def read_detections(path: Path, dataset: Dataset, samples: Sequence[Sample]) -> list[Detections]:
    """One `Detections` for each of `samples`, which are some of the data set's."""
    content = _decode(path)
    if isinstance(content, WholeFile):
        results = content.annotations
        names = {str(category.id): str(category.name).strip() for category in content.categories}
        pictures = _pictures_by_name(path, content.images, dataset, samples)
        unknown_picture = "that it does not list under `images`. Export it again"
        unknown_class = "that it does not list under `categories`. Export it again"
    else:
        results = content
        by_id = _classes_by_id(path, dataset, samples)
        names = {name: name for name in dataset.classes if not by_id or not name.isdecimal()} | by_id
        pictures = _pictures_by_id(path, {str(result.image_id) for result in results}, dataset, samples)
        cure = "Give the labels that it was made for, or a whole COCO file, which is matched by name"
        unknown_picture = f"that the data set does not have. {cure}"
        known = by_id or dataset.classes
        unknown_class = f"that the data set does not have (it has {some(known)}). {cure}"

    if strangers := {str(result.image_id) for result in results} - pictures.keys():
        raise BoxwoodError(f"{path} names pictures (image_id {some(sorted(strangers))}) {unknown_picture}.")
    if strangers := {str(result.category_id) for result in results} - names.keys():
        raise BoxwoodError(f"{path} names classes (category_id {some(sorted(strangers))}) {unknown_class}.")

    rows: dict[Sample | None, list[int]] = defaultdict(list)
    for row, result in enumerate(results):
        rows[pictures[str(result.image_id)]].append(row)
    if elsewhere := len(rows[None]):
        if elsewhere == len(results):
            raise BoxwoodError(
                f"No detection in {path} is on a picture that is being scored. "
                "Give the labels that it was made for, and name their split with --split."
            )
        say(f"Left out {elsewhere} of {len(results)} detections: their pictures are not being scored.")
    everything = _as_detections(path, results, names)
    return [everything[rows[sample]] for sample in samples]


def some(names: Iterable[str], at_most: int = 5) -> str:
    """A list short enough for a message."""
    names = list(names)
    return ", ".join(names[:at_most]) + (f" and {len(names) - at_most} more" if len(names) > at_most else "")


def _decode(path: Path) -> list[Result] | WholeFile:
    if not os.path.lexists(path) or path.is_dir():
        raise BoxwoodError(f"There is no file {path}. Give --detections a COCO results list or COCO file.")
    try:
        content: list[Result] | WholeFile = msgspec.json.decode(
            read_bytes(str(path)), type=list[Result] | WholeFile, strict=False
        )
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BoxwoodError(
            f"{path} is not a COCO file of detections: {error}. "
            "Give UTF-8 JSON in which each detection has an image_id, category_id, bbox and score."
        ) from error
    return content


def _as_detections(path: Path, results: Sequence[Result], names: Mapping[str, str]) -> Detections:
    boxes = np.array([result.bbox for result in results], dtype=float).reshape(-1, 4)
    scores = np.array([result.score for result in results], dtype=float)
    sound = (np.abs(boxes) < 1e9).all(axis=1) & (boxes[:, 2:] >= 0).all(axis=1) & np.isfinite(scores)
    if not sound.all():
        row = int(sound.argmin())
        raise BoxwoodError(
            f"{path}: detection {row + 1} has the bbox {boxes[row].tolist()} and the score {scores[row]:g}. "
            "Give finite numbers, with each bbox as [left, top, width, height] and no side below 0."
        )
    classes = tuple(dict.fromkeys(names.values()))
    label_of_name = {name: label for label, name in enumerate(classes)}
    labels = np.array([label_of_name[names[str(result.category_id)]] for result in results], dtype=np.int64)
    return Detections(from_xywh(boxes), labels, classes, scores)


def _classes_by_id(path: Path, dataset: Dataset, samples: Sequence[Sample]) -> dict[str, str]:
    """Each split's file may number the classes anew, so ids are those of the files that hold `samples`."""
    scored, names = set(samples), dict[str, str]()
    own = {s: ids for s, ids in dataset.split_category_ids.items() if scored & set(dataset.splits.get(s, ()))}
    exact = [ids for split, ids in own.items() if scored == set(dataset.splits[split])]
    for ids in exact[:1] or own.values():
        for name, id in ids.items():
            if names.setdefault(str(id), name) != name:
                raise BoxwoodError(
                    f"{path}: category_id {id} is {names[str(id)]!r} in one split and {name!r} in another. "
                    "Name one split with --split, or give a whole COCO file, which is matched by name."
                )
    listed = set(names.values())
    return {str(id): name for name, id in dataset.category_ids.items() if name not in listed} | names


def _pictures_by_id(
    path: Path, ids: set[str], dataset: Dataset, samples: Sequence[Sample]
) -> dict[str, Sample | None]:
    """Each known id's sample, or None for one outside `samples`. Without ids, file names serve."""

    def key(id: object) -> str:
        text = key_of(str(id))
        return text.lstrip("0") if text.isdecimal() else text  # tools write 000032.jpg as 32

    def sample_key(sample: Sample) -> str:
        return key(sample.path.name if sample.id is None else sample.id)

    # Each split's file may count its ids from 1, so the scored split answers first.
    scored = defaultdict(list)
    for sample in samples:
        scored[sample_key(sample)].append(sample)
    others = {sample_key(sample) for sample in set(dataset.samples) - set(samples)}
    pictures: dict[str, Sample | None] = {}
    for id in sorted(ids):
        fitting = scored[key(id)] or scored[key(id.rpartition("/")[2])]
        if len(fitting) > 1:
            raise BoxwoodError(
                f"{path}: image_id {id} fits both {fitting[0].path} and {fitting[1].path}. "
                "Name one split with --split, or give a whole COCO file, which is matched by name."
            )
        if fitting or key(id) in others:
            pictures[id] = fitting[0] if fitting else None
    if any(sample and key(id) in others for id, sample in pictures.items()):
        if None in pictures.values():
            raise BoxwoodError(
                f"{path} has ids from outside the split being scored, and the splits share ids, so it seems "
                "made for another. Name its split with --split."
            )
        say(f"Several splits use the picture ids in {path}. If it was made for another, give --split.")
    return pictures


def _pictures_by_name(
    path: Path, listed: Sequence[Picture], dataset: Dataset, samples: Sequence[Sample]
) -> dict[str, Sample | None]:
    """Each listed picture's sample, or None for one outside `samples`."""
    scored = {sample.path.as_posix(): sample for sample in samples}
    index = Index(sample.path.as_posix() for sample in dataset.samples)
    near = samples[0].path.as_posix()  # a bare name that several splits use means the scored one
    pictures: dict[str, Sample | None] = {}
    owners: dict[str, Picture] = {}
    strangers = []
    for picture in listed:
        fitting = index.find(picture.file_name, near)
        if not fitting:
            strangers.append(picture.file_name)
        own = [name for name in fitting if name in scored]
        if str(picture.id) in pictures:
            raise BoxwoodError(f"{path} gives two pictures the id {picture.id}. Export it again.")
        if len(own) > 1 or (own and owners.setdefault(own[0], picture) is not picture):
            raise BoxwoodError(
                f"{path}: {picture.file_name} does not fit one picture of the data set, and one alone. "
                "Put each picture's folder in its file_name, and list it once."
            )
        pictures[str(picture.id)] = scored[own[0]] if own else None
    if listed and len(strangers) == len(listed):
        raise BoxwoodError(
            f"{path} names no picture of the data set: it has {some(strangers, 2)}, where the data set has "
            f"{some((sample.path.name for sample in samples), 2)}. Give the labels that it was made for."
        )
    if strangers:
        say(f"{path} names pictures that the data set does not have: {some(strangers)}.")
    if owners and (absent := [sample.path.name for name, sample in scored.items() if name not in owners]):
        say(f"{path} does not list {some(absent)}. Their objects count as missed.")
    return pictures
