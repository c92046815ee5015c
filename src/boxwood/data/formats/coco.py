"""COCO: one JSON file for the data set or for each split."""

import math

import msgspec

from boxwood.data.folder import Folder, read_bytes
from boxwood.data.labels import Labels
from boxwood.data.problems import Kind, Problem
from boxwood.errors import BoxwoodError


class Picture(msgspec.Struct, gc=False):
    id: int | str
    file_name: str = ""
    width: float | None = None
    height: float | None = None


class Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str | None = None
    bbox: tuple[float, ...] | None = None
    area: float | None = None
    iscrowd: bool | None = None
    score: float | None = None


class Category(msgspec.Struct):
    id: int | str
    name: str | int


class File(msgspec.Struct):
    images: list[Picture]
    annotations: list[Annotation]
    categories: list[Category]


def read(folder: Folder, labels: Labels) -> None:
    labels.markers["coco"] = rb'"bbox"'
    for file in folder.label_files(".json"):
        text = read_bytes(file)
        if b'"images"' not in text:
            continue
        try:
            content = msgspec.json.decode(text, type=File, strict=False)
        except (msgspec.DecodeError, RecursionError) as error:
            raise BoxwoodError(f"{file} is not valid COCO: {error}. Export it again.") from error
        if not folder.only and content.annotations and all(a.score is not None for a in content.annotations):
            labels.problems.append(Problem(Kind.IGNORED_FILE, file, "holds detections"))
            continue
        names = {str(category.id): str(category.name) for category in content.categories}
        for category in content.categories:
            labels.declare(str(category.name), category.id)
        split = folder.split_of(file)
        entries = {
            str(p.id): labels.add_picture(
                file, p.file_name, size=(p.width or 0, p.height or 0), id=p.id, split=split
            )
            for p in content.images
        }
        for place, item in enumerate(content.annotations, 1):
            x, y, width, height = item.bbox
            area = math.nan if item.area is None else item.area
            corners = x, y, x + width, y + height
            entry, name = entries[str(item.image_id)], names[str(item.category_id)]
            labels.add_box(entry, name, corners, place, False, bool(item.iscrowd), area)
