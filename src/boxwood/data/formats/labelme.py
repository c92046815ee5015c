"""LabelMe, and the tools that copy it: one JSON file of shapes for each picture."""

import math
import re

import msgspec

from boxwood.data.folder import Folder, Unreadable, without_suffix
from boxwood.data.labels import Corners, Labels, around
from boxwood.data.problems import Kind
from boxwood.data.text import read_json, read_start

_KEYS = re.compile(r'"(shapes|imagePath|imageData)"')
_NO_OBJECT = ("__ignore__", "_background_")  # LabelMe's reserved labels


class Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    difficult: bool | None = None


class File(msgspec.Struct, rename="camel"):
    shapes: list[Shape]
    image_path: str | None = None
    image_width: float | None = None
    image_height: float | None = None


def read(folder: Folder, labels: Labels) -> None:
    labels.markers["labelme"] = rb'"points"'
    for file in folder.label_files(".json"):
        if not _KEYS.search(start := read_start(file)):
            labels.doubtful.append(("labelme", file, start and 'it has no "shapes"'))
            continue
        entry = labels.add_picture(file, without_suffix(file))
        objects: dict[object, tuple[int, Shape, Corners]] = {}
        try:
            content = read_json(file, File)
            entry.names += (content.image_path or "",)
            entry.size = content.image_width or 0, content.image_height or 0
            for place, shape in enumerate(content.shapes, 1):
                if shape.label in _NO_OBJECT or (corners := _corners(shape)) is None:
                    labels.note(Kind.NO_BOX, entry, f"{shape.shape_type} {shape.label}", place)
                    continue
                # Polygons with one label and group are the visible parts of one object.
                is_part = shape.group_id is not None and shape.shape_type != "rectangle"
                key = (shape.label, shape.group_id) if is_part else place
                objects[key] = (
                    place,
                    shape,
                    around([*objects[key][2], *corners]) if key in objects else corners,
                )
        except Unreadable as error:
            labels.reject(entry, error)
        for place, shape, corners in objects.values():
            labels.add_box(entry, str(shape.label), corners, place, bool(shape.difficult))


def _corners(shape: Shape) -> Corners | None:
    kind = (shape.shape_type or "").strip().lower()
    if kind in ("point", "points", "line", "linestrip"):
        return None
    if kind == "circle" and len(shape.points) == 2:  # its centre, and a point on it
        (x, y), radius = shape.points[0], math.dist(*shape.points)
        return x - radius, y - radius, x + radius, y + radius
    if len(shape.points) < 3 and kind not in ("", "rectangle", "polygon", "mask"):
        raise Unreadable(f"the shape type {shape.shape_type!r} is unknown")
    return around([value for point in shape.points for value in point])
